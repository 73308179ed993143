"""Turn changes into the rows that ClickHouse is sent, with or without their content."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import orjson

from agenteye._base.clock import format_timestamp
from agenteye._base.encoding import to_json
from agenteye._collector.clickhouse.histories import Shortener
from agenteye._collector.clickhouse.schema import TABLES
from agenteye._collector.destination import Record
from agenteye._model.content import WITHHELD, is_content, withhold_content
from agenteye._model.failure import meaning_of
from agenteye._model.vocabulary import CLOSES, OPENS, WAITS
from agenteye._store.database import Store
from agenteye._store.destinations.changed_rows import ViewRow, id_offset, read_rows
from agenteye._store.destinations.changes import ERASURE, Erasure
from agenteye._store.destinations.feed import Row
from agenteye._store.text import read_cut_lines, read_events

_WAIT_EVENTS = {type_ for type_, kind in (OPENS | CLOSES).items() if kind in WAITS}
_SETTING = "--content"  # What a line without its content names as the cause.
_TEXT_COLUMNS = frozenset({"goal", "input", "output", "comment"})
# Columns that are content or not by their value, and the field and event type that each is judged as.
_JUDGED_AS = {
    "approver": ("user_id", "human_input"),
    "stop_reason": ("stop_reason", "model_response"),
    "category": ("value", "score"),
}


class RowChange(NamedTuple):
    """A row of the feed."""

    id: int
    size: int
    view: str
    row: int
    at: int
    removed_from: str | None


class RowEncoder:
    def __init__(self, *, content: bool) -> None:
        self._content = content
        self.shortener = Shortener()

    def encode(self, store: Store, rows: list[Row]) -> list[Record]:
        """One record for each row, however often it has changed. It is its view's name, a space and JSON."""
        records: list[Record] = []
        changes: defaultdict[str, list[RowChange]] = defaultdict(list)
        for change in map(RowChange._make, rows):
            changes[change.view].append(change)
        for change in changes.pop(ERASURE, ()):
            erasure = Erasure.of(change.id, change.row, change.at)
            records.append((change.id, " ".join(map(str, [ERASURE, *erasure])).encode()))
            self.shortener.forget()
        with store.snapshot():
            for view, of_view in changes.items():
                prefix = f"{view} ".encode()
                for row in self._versions(store, view, of_view):
                    records.append((row["version"], prefix + orjson.dumps(row)))
                    if view == "spans" and (wait := _as_wait(row)):
                        records.append((row["version"], b"waits " + orjson.dumps(wait)))
        return sorted(records)

    def _versions(self, store: Store, view: str, changes: list[RowChange]) -> Iterator[ViewRow]:
        """A mark for each row that is gone, and the others as they are now."""
        stored = dict(read_rows(store, view, list({change.row for change in changes})))
        changed = {}
        for change in changes:
            row = stored.get(change.row)
            if change.removed_from is not None:
                key = _key_of_removed(store, change)
                if row is None or not key.items() <= row.items():  # Or else it has been derived anew.
                    yield key | {"version": change.id, "removed": 1}
            elif row is not None:
                row["version"] = change.id
                changed[change.row] = row

        if view == "events":
            self._add_lines(store, changed)
        else:
            for row in changed.values():
                if row.pop("imported_text", False) or not self._content:
                    _withhold(row)
        yield from changed.values()

    def _add_lines(self, store: Store, events: dict[int, ViewRow]) -> None:
        if self._content:
            for id_, line in read_cut_lines(store, events):
                row = events[id_]
                shortened, row["held_parts"] = self.shortener.shorten(row["session_id"], id_, line)
                row["line"] = shortened.decode()
        else:
            for id_, _, event in read_events(store, events):
                events[id_]["line"] = to_json(withhold_content(event, _SETTING)).decode()


def _as_wait(span: ViewRow) -> ViewRow | None:
    """What `wait_rows` needs to hear of a span. A late event can make a wait the mere repeat of another."""
    if "removed" in span or span["kind"] in WAITS:
        return span
    return span | {"removed": 1} if span["kind"] in _WAIT_EVENTS else None


def _key_of_removed(store: Store, removal: RowChange) -> ViewRow:
    """The values by which ClickHouse knows the row."""
    id_, time = removal.row + id_offset(store), TABLES[removal.view].time
    own = {"part": id_} if removal.view == "sessions" else {"id": id_, time: format_timestamp(removal.at)}
    return {"session_id": removal.removed_from, **own}


def _withhold(row: ViewRow) -> None:
    """Make a derived row what it would be had its events been recorded without their content."""
    for name in _TEXT_COLUMNS & row.keys():
        row[name] = None
    for name, (field, event_type) in _JUDGED_AS.items():
        if row.get(name) and is_content(field, row[name], event_type):
            row[name] = WITHHELD
    for name in "fields", "earlier_fields":
        if row.get(name):
            row[name] = _labels_among(row[name])
    if row.get("outcome") and is_content("outcome", row["outcome"]):
        row["outcome"] = meaning_of(row["outcome"]) or WITHHELD
    if row.get("error") and not row["died"]:
        row["error"] = WITHHELD
    if row.get("kind") == "error" and is_content("error_type", row["name"]):
        row["name"] = WITHHELD


@lru_cache(maxsize=1024)  # Steps share their ancestors' fields.
def _labels_among(fields: str) -> str:
    labels = {name: value for name, value in orjson.loads(fields).items() if not is_content(name, value)}
    return orjson.dumps(labels).decode()
