"""Turn changes into the rows that ClickHouse is sent, with or without their content."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import orjson

from agenteye._base.clock import format_timestamp
from agenteye._base.encoding import to_json
from agenteye._collector.clickhouse.schema import TABLES
from agenteye._collector.destination import Record
from agenteye._model.content import WITHHELD, is_content, withhold_content
from agenteye._model.failure import meaning_of
from agenteye._store.changed_rows import ViewRow, id_offset, read_rows
from agenteye._store.changes import ERASURE
from agenteye._store.database import Store
from agenteye._store.delivery_feed import Row
from agenteye._store.text import read_events, read_lines

_SETTING = "--content"  # What a line without its content names as the cause.
_TEXT_COLUMNS = frozenset({"goal", "input", "output", "comment"})
# Columns that are content or not by their value, and the field and event type that each is judged as.
_JUDGED_AS = {
    "approver": ("user_id", "human_input"),
    "stop_reason": ("stop_reason", "model_response"),
    "category": ("value", "score"),
}


class Change(NamedTuple):
    """A row of the feed."""

    id: int
    size: int
    view: str
    row: int
    at: int
    removed_from: str | None


def encode(store: Store, rows: list[Row], *, content: bool) -> list[Record]:
    """One record for each row, however often it has changed. It is its view's name, a space and JSON."""
    records: list[Record] = []
    changes: defaultdict[str, list[Change]] = defaultdict(list)
    for change in map(Change._make, rows):
        changes[change.view].append(change)
    for erasure in changes.pop(ERASURE, ()):
        records.append((erasure.id, f"{ERASURE} {erasure.row}".encode()))
    with store.snapshot():
        for view, of_view in changes.items():
            prefix = f"{view} ".encode()
            for row in _versions(store, view, of_view, content=content):
                records.append((row["version"], prefix + orjson.dumps(row)))
    return sorted(records)


def _versions(store: Store, view: str, changes: list[Change], *, content: bool) -> Iterator[ViewRow]:
    """The rows as they are now, and a mark for each that is gone."""
    latest = {change.row: change.id for change in changes if change.removed_from is None}
    current = dict(read_rows(store, view, list({change.row for change in changes})))
    time = TABLES[view].time
    for removal in (change for change in changes if change.removed_from is not None):
        row = current.get(removal.row)
        key: ViewRow = {time: format_timestamp(removal.at)} if time else {}
        if row is None or not key.items() <= row.items():  # Or else it has been derived anew.
            id_column = "part" if view == "sessions" else "id"
            key |= {"session_id": removal.removed_from, id_column: removal.row + id_offset(store)}
            yield key | {"version": removal.id, "removed": 1}

    ids = [id_ for id_ in latest if id_ in current]
    if view == "events":
        for id_, line in _lines(store, ids, content=content):
            yield current[id_] | {"line": line.decode(), "version": latest[id_]}
        return
    for id_ in ids:
        row = current[id_]
        if row.pop("imported_text", False) or not content:
            _withhold(row)
        row["version"] = latest[id_]
        yield row


def _lines(store: Store, ids: list[int], *, content: bool) -> Iterator[tuple[int, bytes]]:
    if content:
        return read_lines(store, ids)
    return ((id_, to_json(withhold_content(event, _SETTING))) for id_, _, event in read_events(store, ids))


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
