"""Queries for events."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import orjson

from agenteye._model.lines import parse_event
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.queries.filters import Filters, Where, for_events, marks
from agenteye._store.text import read_lines

HISTOGRAM_EVENTS = 20_000
_BUCKET_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


class StoredEvent(NamedTuple):
    id: int
    at: int
    line: str  # As recorded.

    def parse(self) -> Event:
        return parse_event(self.line)[1]


class Histogram(NamedTuple):
    start: int
    width: int
    buckets: list[dict[str, int]]  # Counts by event type.
    complete: bool  # False if older events match too.


def newest_events(
    store: Store, filters: Filters, *, limit: int, before_id: int | None = None
) -> list[StoredEvent]:
    """Newest first. For the next page, pass the id of this page's last event."""
    where = for_events(store, filters)
    if before_id is not None:
        where.add(
            "(e.at, e.id) < (?, ?)",
            store.value("SELECT at FROM event_rows WHERE id = ?", before_id),
            before_id,
        )
    query = f"SELECT id, at FROM event_rows e WHERE {where} ORDER BY at DESC, id DESC LIMIT ?"
    return list(_with_lines(store, store.db.execute(query, (*where.values, limit))))


def all_events(store: Store, filters: Filters) -> Iterator[StoredEvent]:
    """Oldest first, read as they are needed."""
    where = for_events(store, filters)
    rows = store.db.execute(f"SELECT id, at FROM event_rows e WHERE {where} ORDER BY at, id", where.values)
    return _with_lines(store, rows)


def events_after(
    store: Store, filters: Filters, after_id: int, *, limit: int
) -> tuple[list[StoredEvent], int]:
    """The next events stored since an id, oldest first, and the id to pass next time."""
    last_id = last_event_id(store)
    where = for_events(store, filters)
    where.add("id > ? AND id <= ?", after_id, last_id)
    query = f"SELECT id, at FROM event_rows e NOT INDEXED WHERE {where} ORDER BY id LIMIT ?"
    found = list(_with_lines(store, store.db.execute(query, (*where.values, limit))))
    if len(found) == limit:
        last_id = found[-1].id
    return sorted(found, key=lambda event: (event.at, event.id)), last_id


def last_event_id(store: Store) -> int:
    """It changes whenever an event is added."""
    return int(store.value("SELECT value FROM meta WHERE name = 'last_event'"))


def events_by_id(store: Store, ids: Iterable[int | None]) -> dict[int, StoredEvent]:
    query = "SELECT id, at FROM event_rows WHERE id IN (SELECT value FROM json_each(?))"
    rows = store.db.execute(query, [orjson.dumps(list(ids)).decode()])
    return {event.id: event for event in _with_lines(store, rows)}


def _with_lines(store: Store, rows: Iterable[tuple[int, int]]) -> Iterator[StoredEvent]:
    for id_, at in rows:
        for _, line in read_lines(store, [id_]):
            yield StoredEvent(id_, at, line.decode())


def histogram(
    store: Store, filters: Filters, *, buckets: int = 60, matches: list[int] | None = None
) -> Histogram:
    """Counts over time. Without `since`, of the newest HISTOGRAM_EVENTS matches, to bound its cost.

    A caller that has the ids of all the matches spares it a second search.
    """
    if matches is None:
        where = for_events(store, filters)
    else:
        where = Where(store)
        where.add(f"e.id IN ({marks(matches)})", *matches)
    if filters.since is None:
        newest = f"SELECT at, type, 1 FROM event_rows e WHERE {where} ORDER BY at DESC LIMIT ?"
        rows = store.db.execute(newest, (*where.values, HISTOGRAM_EVENTS + 1)).fetchall()
    else:
        grain = bucket_width(period_of(store, filters), buckets)
        grouped = f"SELECT at - at % {grain}, type, count(*) FROM event_rows e WHERE {where} GROUP BY 1, 2"
        rows = store.db.execute(f"{grouped} ORDER BY 1 DESC", where.values).fetchall()
    if not rows:
        return Histogram(0, 10**6, [], True)
    first, last = rows[-1][0], rows[0][0]
    width = bucket_width(last - first, buckets) if filters.since is None else grain
    start = first - first % width
    counts: list[dict[str, int]] = [{} for _ in range((last - start) // width + 1)]
    for at, type_, count in rows:
        bucket = counts[(at - start) // width]
        bucket[type_] = bucket.get(type_, 0) + count
    return Histogram(start, width, counts, filters.since is not None or len(rows) <= HISTOGRAM_EVENTS)


def period_of(store: Store, filters: Filters) -> int:
    """From the first to the last stored event between `since` and `until`."""
    first = store.value("SELECT min(at) FROM event_rows WHERE at >= ?", filters.since or 0) or 0
    last = store.value("SELECT max(at) FROM event_rows WHERE at < ?", filters.until or 2**62) or 0
    return int(last - first)


def bucket_width(period: int, buckets: int) -> int:
    """A round length of time that cuts a period into about so many buckets, or fewer."""
    least = period / buckets / 10**6
    return 10**6 * next(
        (seconds for seconds in _BUCKET_SECONDS if seconds >= least), 86400 * int(least // 86400 + 1)
    )
