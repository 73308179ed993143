"""Tell which lines are the same event.

Identical lines always are. An import may also have been saved again by another JSON writer, or converted
from the same span with or without its content.
"""

import json
from collections import Counter, defaultdict

import orjson

from agenteye._model.lines import parse_event
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.text import read_lines

Parsed = dict[bytes, tuple[int, Event]]  # Each line's time and event.
_Identity = tuple[int, str, str | None, str]


def without_respellings(lines: Parsed) -> Parsed:
    """Of lines that say the same, only the first."""
    counts = Counter(_identity(*parsed) for parsed in lines.values())
    kept: dict[bytes | str, bytes] = {}
    for line, parsed in lines.items():
        kept.setdefault(_meaning(line) if counts[_identity(*parsed)] > 1 else line, line)
    return {line: lines[line] for line in kept.values()}


def against_stored(store: Store, session: int, lines: Parsed, *, imported: bool) -> tuple[Parsed, list[int]]:
    """The lines that are new to a session, and the ids of the stored events that they replace.

    The spool's copy of an event replaces an imported one, so that it is shipped.
    """
    times = orjson.dumps(list({at for at, _ in lines.values()})).decode()
    query = "SELECT id, imported FROM event_rows WHERE session = ? AND at IN (SELECT value FROM json_each(?))"
    was_imported = dict(store.db.execute(f"{query} ORDER BY at, id", (session, times)).fetchall())
    new, replaced = dict(lines), []
    alike = _Alike(lines)
    for id_, stored in read_lines(store, was_imported):
        same = stored if stored in lines else None
        if same is None and (imported or was_imported[id_]):
            same = alike.respelling_of(stored)
        if same is not None:
            if was_imported[id_] and not imported:
                replaced.append(id_)
            else:
                new.pop(same, None)
        elif imported and was_imported[id_]:
            at, event = parse_event(stored)
            other = alike.last_like(at, event)
            if other in new and _is_part_of(lines[other][1], event):
                del new[other]
            elif other in new and _is_part_of(event, lines[other][1]):
                replaced.append(id_)
    return new, replaced


class _Alike:
    """Finds the arriving lines that could be a stored event."""

    def __init__(self, lines: Parsed) -> None:
        self._lines: defaultdict[_Identity, list[bytes]] = defaultdict(list)
        self._meanings: dict[_Identity, dict[bytes | str, bytes]] = {}
        for line, parsed in lines.items():
            self._lines[_identity(*parsed)].append(line)

    def respelling_of(self, stored: bytes) -> bytes | None:
        identity = _identity(*parse_event(stored))
        if identity not in self._lines:
            return None
        if identity not in self._meanings:
            self._meanings[identity] = {_meaning(line): line for line in self._lines[identity]}
        return self._meanings[identity].get(_meaning(stored))

    def last_like(self, at: int, event: Event) -> bytes:
        return self._lines.get(_identity(at, event), [b""])[-1]


def _identity(at: int, event: Event) -> _Identity:
    return at, event["type"], event.get("span_id"), str(event.get("input_id"))


def _meaning(line: bytes) -> bytes | str:
    """The same for any spacing, escapes and order of keys, and for 1.0 and 1."""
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
