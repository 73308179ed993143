"""Tell which lines are the same event.

Identical lines always are. An import may also have been saved again by another JSON writer, or converted
from the same span with or without its content.
"""

import json
from collections import defaultdict

import orjson

from agenteye._model.lines import parse_event
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.schema import Origin
from agenteye._store.text import read_lines

Parsed = dict[bytes, tuple[int, Event]]  # Each line's time and event.
_Identity = tuple[int, str, str | None, str]


def without_respellings(lines: Parsed) -> Parsed:
    """Keep only the first of lines that differ just in how their JSON is written."""
    alike = _Alike(lines)
    return {line: parsed for line, parsed in lines.items() if alike.first_saying(line, *parsed) == line}


def against_stored(store: Store, session: int, lines: Parsed, origin: Origin) -> tuple[Parsed, list[int]]:
    """The lines that are new to a session, and the ids of the stored events that they replace.

    A recorded event replaces any other copy of it, so that it is shipped.
    """
    times = orjson.dumps(list({at for at, _ in lines.values()})).decode()
    query = "SELECT id, origin FROM event_rows WHERE session = ? AND at IN (SELECT value FROM json_each(?))"
    origins = dict(store.db.execute(f"{query} ORDER BY at, id", (session, times)).fetchall())
    new, replaced = dict(lines), []
    alike, imported = _Alike(lines), origin is Origin.IMPORTED
    for id_, stored in read_lines(store, origins):
        was_imported = origins[id_] == Origin.IMPORTED
        same = stored if stored in lines else None
        if same is None and (imported or was_imported):
            at, event = parse_event(stored)
            same = alike.first_saying(stored, at, event)
            other = alike.last_like(at, event)
            if same is None and imported and was_imported and other in new:
                _, arriving = parse_event(other)  # With its messages parsed too.
                if _is_part_of(arriving, event):
                    del new[other]
                elif _is_part_of(event, arriving):
                    replaced.append(id_)
        if same is not None:
            if origin is Origin.RECORDED and origins[id_] != Origin.RECORDED:
                replaced.append(id_)
            else:
                new.pop(same, None)
    return new, replaced


class _Alike:
    """Finds the arriving lines that could be the same as an event."""

    def __init__(self, lines: Parsed) -> None:
        self._lines: defaultdict[_Identity, list[bytes]] = defaultdict(list)
        self._by_outline: dict[_Identity, defaultdict[int, list[bytes]]] = {}
        for line, parsed in lines.items():
            self._lines[_identity(*parsed)].append(line)

    def first_saying(self, line: bytes, at: int, event: Event) -> bytes | None:
        """The first that differs from a line at most in spacing, escapes, the order of keys, or 1.0 for 1."""
        identity = _identity(at, event)
        candidates = self._lines.get(identity, [])
        if len(candidates) > 1:
            if identity not in self._by_outline:
                self._by_outline[identity] = defaultdict(list)
                for other in candidates:
                    self._by_outline[identity][_outline(other)].append(other)
            candidates = self._by_outline[identity].get(_outline(line), [])
        return next(
            (other for other in candidates if other == line or _meaning(other) == _meaning(line)), None
        )

    def last_like(self, at: int, event: Event) -> bytes:
        return self._lines.get(_identity(at, event), [b""])[-1]


def _identity(at: int, event: Event) -> _Identity:
    return at, event["type"], event.get("span_id"), str(event.get("input_id"))


def _outline(line: bytes) -> int:
    """A cheap summary of an event. Two events that mean the same have the same outline."""
    try:
        return hash(orjson.dumps(orjson.loads(line), option=orjson.OPT_SORT_KEYS).replace(b".0", b""))
    except orjson.JSONEncodeError:  # It is nested very deeply.
        return 0


def _meaning(line: bytes) -> bytes | str:
    try:
        return json.dumps(json.loads(line, parse_float=_number), sort_keys=True)
    except (ValueError, RecursionError):
        return line


def _number(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value


def _is_part_of(event: Event, fuller: Event) -> bool:
    """For two events of one identity. Not every event that lacks content is marked as withheld."""
    if "trace_id" not in event:
        return False
    if ("content_withheld" in event) != ("content_withheld" in fuller):
        return "content_withheld" in event
    return all(fuller.get(name) == value for name, value in event.items())
