"""Add and remove the text of events. Every change belongs in the transaction that changes their rows."""

import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from agenteye._store.bulk import AMONG, Row, insert, json_text
from agenteye._store.text import deltas
from agenteye._store.text.blocks import Blocks, Records
from agenteye._store.text.deltas import Link
from agenteye._store.text.prompts import FIRST_MESSAGE, MIN_BYTES, CutLine, Line, LineParser
from agenteye._store.text.reading import LineReader
from agenteye._store.text.shared import SharedPrompts

MAX_CONVERSATIONS = 32  # That a session can have going at once, and still store each once.
_RECENT_EVENTS = 256  # Where a process that is new to a session looks for them.


class Addition(NamedTuple):
    """New lines of one session."""

    session: int
    lines: dict[int, Line]  # By rising id.
    is_first: bool
    ends_turn: bool


class _Conversations:
    """The newest request of each conversation in a session, oldest first."""

    def __init__(self) -> None:
        self._links: list[Link] = []
        self.sizes: dict[int, int] = {}

    def base_for(self, line: CutLine) -> Link | None:
        """The one that the line seems to share most with. Of its messages, a few tell enough."""
        if len(self._links) <= 1:
            return self._links[0] if self._links else None
        present = set(line.parts)

        def shared(link: Link) -> int:
            sample = {*link.line.parts[: FIRST_MESSAGE + 2], *link.line.parts[-4:]}
            return sum(map(len, sample & present))

        return max(reversed(self._links), key=shared)

    def add(self, link: Link, size: int, base: Link | None) -> None:
        if base and _continues(link.line, base.line):
            self.drop(base)
        elif len(self._links) == MAX_CONVERSATIONS:
            self.drop(self._links[0])
        self._links.append(link)
        self.sizes[link.id] = size

    def drop(self, link: Link) -> None:
        self._links = [other for other in self._links if other is not link]
        del self.sizes[link.id]


def _continues(line: CutLine, base: CutLine) -> bool:
    """Whether a line holds one of the base's last two messages.

    The last alone is not enough, as a cache marker changes it. The start proves nothing, as any two
    conversations may begin alike.
    """
    messages = base.parts[FIRST_MESSAGE:]
    ends = messages[-2:] if len(messages) > 2 else messages[-1:]
    return any(message in reversed(line.parts) for message in ends)


class LineStore:
    """One connection's access to the text."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.blocks = Blocks(db)
        self.parser = LineParser()
        self.reader = LineReader(db, self.blocks)
        self._shared = SharedPrompts(db, self.blocks)
        self._conversations: dict[int, _Conversations] = {}  # By session, the longest unused first.
        self._weight = 0
        self.forget_search: Callable[[], None] = lambda: None

    def forget(self) -> None:
        """After a rollback, the ids that were given out will be given to other lines."""
        self.reader.forget()
        self._conversations, self._weight = {}, 0

    def release(self) -> None:
        """Free every cache. Left to the collector of cycles, those of closed stores would pile up."""
        self.forget()
        self.forget_search()
        self.parser = LineParser()

    def add(self, additions: Iterable[Addition]) -> None:
        """Call this before the events' rows are inserted."""
        rows: list[Row] = []
        for session, lines, is_first, ends_turn in additions:
            records = self._records(session, lines, is_first)
            if not is_first:
                size = sum(map(len, records.values()))
                records = self.blocks.take_unpacked(session, size, turn_ended=ends_turn) | records
            rows += self.blocks.rows(session, records)
        insert(self._db, "text_blocks", rows)

    def delete_sessions(self, keys: list[int]) -> None:
        self._db.execute(f"DELETE FROM text_blocks WHERE session {AMONG}", [json_text(keys)])
        self._shared.release(keys)
        self.reader.forget()

    def delete_events(self, session: int, ids: Collection[int]) -> None:
        """Erase some lines of a session. Of their text, only what its other lines repeat is left.

        Call this before the events' rows are deleted.
        """
        doomed = set(ids)
        starts = self.blocks.starts(session)
        holding = {starts[bisect_right(starts, id_) - 1] for id_ in doomed}
        bases = {base for first in holding for base in self._bases(session, first, doomed)}
        if any(base < 0 for base in bases):  # A shared prompt, which any other line may still need.
            self._shared.release([session], still_used=self._rebase(session, starts, doomed))
        elif bases:  # A base is always older than its line.
            self._rebase(session, starts[starts.index(min(holding)) :], doomed)
        for first in holding:
            records = self.blocks.around(session, first)
            self.blocks.rewrite(session, first, {id_: records[id_] for id_ in records if id_ not in doomed})
        self.reader.forget()

    def _bases(self, session: int, first: int, among: set[int]) -> Iterable[int]:
        records = self.blocks.around(session, first)
        return (
            deltas.base_of(records[id_]) for id_ in records.keys() & among if deltas.is_delta(records[id_])
        )

    def _rebase(self, session: int, starts: list[int], doomed: set[int]) -> set[int]:
        """Store anew the lines whose base is about to go. Return the shared bases that these blocks need."""
        previous = None
        shared = set()
        for first in starts:
            records = self.blocks.around(session, first)
            bases = {
                id_: deltas.base_of(record)
                for id_, record in records.items()
                if id_ not in doomed and deltas.is_delta(record)
            }
            shared |= {base for base in bases.values() if base < 0}
            orphans = [id_ for id_, base in bases.items() if base in doomed]
            for id_ in orphans:
                line = self.reader.line(session, id_)
                assert isinstance(line, CutLine)
                records[id_], previous = deltas.encode(id_, line, line.size(), previous)
            if orphans:
                self.blocks.rewrite(session, first, records)
        return shared

    def _records(self, session: int, lines: dict[int, Line], is_first: bool) -> Records:
        records: Records = {}
        conversations = None
        for id_, line in lines.items():
            if isinstance(line, bytes):
                records[id_] = line
                continue
            conversations = conversations or self._take_conversations(session, is_first)
            base, size = conversations.base_for(line), line.size()
            stored_base = base or self._shared.base_for(session, id_, line)
            records[id_], link = deltas.encode(id_, line, size, stored_base)
            conversations.add(link, size, base)
        if conversations:
            self._keep_conversations(session, conversations)
        return records

    def _take_conversations(self, session: int, is_first: bool) -> _Conversations:
        conversations = self._conversations.pop(session, None)
        if conversations:
            self._weight -= sum(conversations.sizes.values())
            # Some may have been deleted since.
            if all(map(self.reader.session_of, conversations.sizes)):
                return conversations
        conversations = _Conversations()
        recent = """
            SELECT id FROM (SELECT id, type, size FROM event_rows WHERE session = ? ORDER BY at DESC LIMIT ?)
            WHERE size >= ? AND type LIKE 'model_re%' ORDER BY id"""
        rows = [] if is_first else self._db.execute(recent, (session, _RECENT_EVENTS, MIN_BYTES)).fetchall()
        for (id_,) in rows[-MAX_CONVERSATIONS:]:
            link = self.reader.record_or_link(session, id_)
            if isinstance(link, Link):
                conversations.add(link, link.line.size(), conversations.base_for(link.line))
        return conversations

    def _keep_conversations(self, session: int, conversations: _Conversations) -> None:
        self._conversations[session] = conversations
        self._weight += sum(conversations.sizes.values())
        # These are mostly the very parts that the parser holds.
        while self._weight > self.parser.cache_limit() and len(self._conversations) > 1:
            unused = self._conversations.pop(next(iter(self._conversations)))
            self._weight -= sum(unused.sizes.values())
