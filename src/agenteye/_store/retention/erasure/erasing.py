"""Carry out an erasure. Once the tombstones are stored they alone say what must go, so it can be resumed."""

import re
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from agenteye._base.quantities import now
from agenteye._store.bulk import among_ids
from agenteye._store.database import Store
from agenteye._store.deletion import deleting, erasure, tombstones
from agenteye._store.derived import SESSION_STATUS
from agenteye._store.destinations import cursors
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.pacing import Pacer
from agenteye._store.retention.erasure.scrubbing import scrub
from agenteye._store.retention.erasure.selecting import Selection
from agenteye._store.retention.erasure.spool import SpoolCleaner
from agenteye._store.retention.spool_search import event_of
from agenteye._store.traces.assembly import Assembler

READER_TIMEOUT = 5  # Seconds.
_DISTINCTIVE_LENGTH = 4  # A shorter id or value could be in a broken line by chance.
_NEVER = 2**60
_CACHED_SESSIONS = 50_000


class StoredSession(NamedTuple):
    key: int
    status: str
    events: int  # Apart from scores.
    last_at: int
    user_ids: list[str]  # Of any of its steps.


@dataclass
class Erased:
    spool_files: int = 0
    rejected_lines: int = 0
    left: list[str] = field(default_factory=list)  # A sentence for each thing that could not be cleaned.


def show_held_spans(store: Store) -> None:
    """Turn the spans that `serve` has only just received into events, so that they can be selected."""
    if store.value("SELECT 1 FROM traces WHERE wake_at IS NOT NULL AND shown_spans != held_spans"):
        assembler = Assembler(store, Indexer(store), unfinished_after=_NEVER, pause=lambda: None)
        with assembler.transaction():
            assembler.hurry()
            while assembler.do_next_due():
                pass
            assembler.hurry()  # So that `serve` judges them again, by its own options.


def stored_sessions(store: Store, selection: Selection) -> dict[str, StoredSession]:
    """By id, those of the selected sessions that the store has."""
    query = f"""SELECT session_id, key, {SESSION_STATUS}, events, last_at
        FROM session_rows s WHERE session_id IN ({{}})"""
    rows = among_ids(store.db, query, selection.sessions)
    sessions = {
        id_: StoredSession(key, status, events, last_at, []) for id_, key, status, events, last_at in rows
    }
    by_key = {session.key: session for session in sessions.values()}
    for key, user_id in store.db.execute("SELECT session, value FROM labels WHERE name = 'user_id'"):
        if key in by_key:
            by_key[key].user_ids.append(user_id)
    return sessions


def is_unfinished(store: Store) -> bool:
    """Whether an erasure was killed, or had to leave something."""
    return bool(store.value("SELECT 1 FROM meta WHERE name = 'erasing'"))


def erase(store: Store, selection: Selection) -> Erased:
    pacer, erased = Pacer(store), Erased()
    if not store.path.exists():
        return erased
    ids = list(selection.sessions)
    while ids:
        del ids[: pacer.transact(partial(_commit_to, store, ids))]
    deleting.finish(pacer)
    show_held_spans(store)  # This blanks the erased spans of traces that others share.
    cursors.take_losses(store)  # Erased records are not worth reporting as lost.
    pacer.free_disk()

    lines = _ErasedLines(store, selection)
    spool = SpoolCleaner(store, lines.is_erased)
    erased.left += spool.run()
    erased.spool_files = spool.cleaned
    erased.rejected_lines = deleting.delete_rejected_lines(pacer, lambda line, _: lines.is_erased(line))

    pacer.free_disk()
    if not (scrub(store, READER_TIMEOUT) and pacer.empty_log(READER_TIMEOUT)):
        erased.left.append(f"{store.path} keeps the old data for another program that is reading it")
    if not erased.left:
        store.db.execute("DELETE FROM meta WHERE name = 'erasing'")
    return erased


def _commit_to(store: Store, ids: list[str], rows: int) -> int:
    """Erase the first few of these sessions, and return how many."""
    some = ids[: 1 + rows // 8]
    erasure.erase_sessions(store, some)
    store.db.execute("INSERT OR REPLACE INTO meta VALUES ('erasing', 1)")
    return len(some)


class _ErasedLines:
    def __init__(self, store: Store, selection: Selection) -> None:
        self._tombstone_of = lru_cache(_CACHED_SESSIONS)(
            lambda id_: tombstones.find(store.db, [id_]).get(id_)
        )
        texts = self._selected = set(selection.sessions)
        if len(selection.wanted) == 1:  # With several fields, one value alone does not identify the person.
            texts = texts.union(*selection.wanted.values())
        self._distinctive = {text.encode() for text in texts if len(text) >= _DISTINCTIVE_LENGTH}

    def is_erased(self, line: bytes) -> bool:
        parsed = event_of(line)
        if parsed is None:
            return self._is_broken_part(line)
        at, event = parsed
        tombstone = self._tombstone_of(event["session_id"])
        is_ahead = at > now() and event["session_id"] in self._selected  # Its writer's clock is wrong.
        if is_ahead or (tombstone and tombstone.refuses(at, event)):
            return True
        originals = filter(None, map(self._tombstone_of, erasure.originals_of(event)))
        return not all(original.is_reopened(at) for original in originals)

    def _is_broken_part(self, line: bytes) -> bool:
        """A line that names no session counts if it holds a selected id, or the value, as a word."""
        session_id = tombstones.session_named_in(line)
        if session_id is None:
            held = (text for text in self._distinctive if text in line)
            return any(re.search(rb"(?<![\w-])%b(?![\w-])" % re.escape(text), line) for text in held)
        return self._tombstone_of(session_id) is not None
