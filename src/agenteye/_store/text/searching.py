"""Conditions on the text of the events `event_rows e`. Each is SQL, followed by its parameters."""

from __future__ import annotations

from collections import Counter
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import orjson

from agenteye._base.encoding import text_of
from agenteye._model.search import Search
from agenteye._store.text.blocks import DIVIDER
from agenteye._store.text.deltas import has_delta, is_delta
from agenteye._store.text.prompts import FIRST_MESSAGE, CutLine, cut_anew, is_cut_out
from agenteye._store.text.reading import whole

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from agenteye._store.database import Store

_REMEMBERED_BYTES = 16 * 2**20

_PLACE = "SELECT session, at, id, type, agent_id FROM event_rows WHERE id = ?"
# The same agent's earlier requests. There are several, since side calls and other conversations may lie
# between a request and the one that it repeats.
_EARLIER_REQUESTS = """
    SELECT id FROM (
        SELECT id, type, agent_id FROM event_rows WHERE session = ?1 AND at <= ?2 AND (at, id) < (?2, ?3)
        ORDER BY at DESC, id DESC LIMIT 2000
    ) WHERE type = ?4 AND agent_id = ?5 LIMIT 16"""


def mentions(store: Store, text: str) -> tuple[Any, ...]:
    """The line holds this text, by the rule of `Search`."""
    return _condition(store, _finder(store, text).holds)


def brings_in(store: Store, text: str) -> tuple[Any, ...]:
    """The line holds this text, other than in what it repeats of an earlier request."""
    return _condition(store, _finder(store, text).brings_in)


def few_sessions_with(store: Store, text: str, most: int) -> list[int] | None:
    """The keys of the only sessions that may hold a text, or None once more than so many blocks may.

    For a rare text, one pass over the blocks is much quicker than a test of each event.
    """
    search = Search(text)
    found = (session for session, _, block in store.lines.blocks.texts() if _may_hold(block, search))
    keys = list(islice(found, most + 1))
    return keys if len(keys) <= most else None


def events_with(store: Store, text: str) -> Iterator[int]:
    """The ids of all that `mentions` passes, in one pass over the blocks."""
    finder = _finder(store, text)
    for session, ids, block in store.lines.blocks.texts():
        for id_, record in finder.suspects_in(ids, block).items():
            if finder.confirm(session, id_, record):
                yield id_


def has_field(store: Store, name: str, values: Sequence[str]) -> tuple[Any, ...]:
    """The event has a field of this name with one of these values."""
    is_one_word = len(values) == 1 and values[0].isidentifier() and values[0].isascii()
    word = values[0].encode() if is_one_word else b""  # Spares most lines the parsing.

    def passes(session: int, id_: int) -> bool:
        if (line := store.lines.reader.line(session, id_)) is None:
            return False
        data = whole(line) if isinstance(line, bytes) or is_cut_out(name) else line.without_parts()
        value = orjson.loads(data).get(name) if word in data else None
        return value is not None and text_of(value) in values

    return _condition(store, passes)


def _condition(store: Store, passes: Callable[[int, int], bool]) -> tuple[Any, ...]:
    return "agenteye_line_passes(?, e.session, e.id)", store.lines.reader.add_test(passes)


def _may_hold(block: bytes, search: Search) -> bool:
    return has_delta(block) or search.may_be_in(block)  # A delta has most of its text elsewhere.


class _Verdicts(dict[bytes, bool]):
    """Searches each part once, however many lines repeat it."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._size = 0

    def __missing__(self, part: bytes) -> bool:
        if self._size > _REMEMBERED_BYTES:
            self.clear()
            self._size = 0
        self._size += len(part) + 100
        verdict = self[part] = bool(part) and self._search.is_in(part)
        return verdict


class _Finder:
    def __init__(self, store: Store, text: str) -> None:
        self._store = store
        self._search = Search(text)
        self.forget()

    def forget(self) -> None:
        self._part_holds = _Verdicts(self._search).__getitem__
        # By event, its record; or nothing, if a look at its whole block has ruled it out.
        self._suspects: dict[int, bytes] = {}
        self._suspects_size = 0

    def holds(self, session: int, id_: int) -> bool:
        record = self._suspects.get(id_)
        if record is None:
            record = self._scan_block(session, id_)
        return bool(record) and self.confirm(session, id_, record)

    def confirm(self, session: int, id_: int, record: bytes) -> bool:
        """Whether a suspect holds the text."""
        if not is_delta(record):
            return self._search.is_indeed_in(record)
        line = self._store.lines.reader.line(session, id_)
        if isinstance(line, CutLine):
            return self._search.is_in(line.without_parts()) or any(map(self._part_holds, line.parts))
        return line is not None and self._search.is_in(line)

    def brings_in(self, session: int, id_: int) -> bool:
        if not self.holds(session, id_):
            return False
        request = self._request(session, id_)
        if request is None:
            return True
        if len(request.parts) > FIRST_MESSAGE and self._part_holds(request.parts[-1]):
            return True  # The last message is new, even if it is one more "yes".
        if self._search.is_in(request.without_parts()):
            return True
        found = Counter(filter(self._part_holds, request.parts))
        return not (found and any(self._is_covered(found, other) for other in self._earlier(session, id_)))

    def _scan_block(self, session: int, id_: int) -> bytes:
        if self._suspects_size > _REMEMBERED_BYTES:
            self._suspects.clear()
            self._suspects_size = 0
        ids, text = self._store.lines.blocks.text_around(session, id_)
        ruled_out = dict.fromkeys(ids, b"")
        suspects = self.suspects_in(ruled_out, text)
        self._suspects |= ruled_out | suspects
        self._suspects_size += sum(map(len, suspects.values())) + 100 * len(ruled_out)
        return suspects.get(id_, b"")

    def suspects_in(self, ids: Iterable[int], block: bytes) -> dict[int, bytes]:
        if has_delta(block):  # Those have most of their text elsewhere, and are no text themselves.
            records = zip(ids, block.split(DIVIDER), strict=True)
            return {id_: each for id_, each in records if is_delta(each) or self._search.may_be_in(each)}
        suspects = self._search.suspects(block, DIVIDER)
        return suspects and {id_: suspects[place] for place, id_ in enumerate(ids) if place in suspects}

    def _request(self, session: int, id_: int) -> CutLine | None:
        """An event with its prompt cut into parts, if it may have one."""
        line = self._store.lines.reader.line(session, id_)
        if isinstance(line, bytes):
            return cut_anew(line) if b'"model_re' in line else None
        return line

    def _earlier(self, session: int, id_: int) -> Iterator[CutLine]:
        """The requests that this one may repeat, newest first."""
        db = self._store.db
        place = db.execute(_PLACE, [id_]).fetchone()
        for (other,) in db.execute(_EARLIER_REQUESTS, place) if place else ():
            if request := self._request(session, other):
                yield request

    def _is_covered(self, found: Counter[bytes], earlier: CutLine) -> bool:
        """Whether an earlier request had every match that these parts have.

        A part may have changed around its match, by a cache marker or the time in a system prompt.
        """
        known = Counter(filter(self._part_holds, earlier.parts))
        if found.items() <= known.items():
            return True
        return self._passages(found - known) <= self._passages(known - found)

    def _passages(self, parts: Counter[bytes]) -> Counter[str]:
        return Counter(chain.from_iterable(map(self._search.passages, parts.elements())))


def _finder(store: Store, text: str) -> _Finder:
    """A connection keeps its tests for long, so only its newest search keeps what it has learned."""
    store.lines.forget_search()
    finder = _Finder(store, text)
    store.lines.forget_search = finder.forget
    return finder
