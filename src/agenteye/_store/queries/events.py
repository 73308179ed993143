"""Queries for events."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from agenteye._base.quantities import bucket_width
from agenteye._model.filters import Filters
from agenteye._model.rows import EventRow, Histogram, column_names
from agenteye._store.database import Store
from agenteye._store.queries.filters import for_events, narrowed
from agenteye._store.queries.where import ROWS_AT_ONCE, Where, select_by_id
from agenteye._store.text import read_lines

HISTOGRAM_EVENTS = 20_000


def event_ids(
    store: Store, filters: Filters, *, limit: int | None = None, before: int | None = None
) -> Sequence[int]:
    """Oldest first. With `limit`, the newest so many; with `before`, only those before that event."""
    where = for_events(store, narrowed(store, filters, limit))
    if before is not None:
        at = store.value("SELECT at FROM event_rows WHERE id = ?", before)
        where.add(where.bound("(e.at, e.id) < (?, ?)", at, before))
    if limit is None:
        return where.ids(f"SELECT id FROM event_rows e WHERE {where} ORDER BY at, id")
    return where.ids(f"SELECT id FROM event_rows e WHERE {where} ORDER BY at DESC, id DESC", limit)[::-1]


def events_by_id(store: Store, ids: Sequence[int]) -> Iterator[EventRow]:
    """Lines are read only as they are needed, since each may be megabytes."""
    columns = [name for name in column_names(EventRow) if name != "line"]
    rows = select_by_id(store, columns, "events", ids)
    while envelopes := {row[0]: row for row in islice(rows, ROWS_AT_ONCE)}:
        for id_, line in read_lines(store, envelopes):
            values: list[Any] = [*envelopes[id_], line.decode()]
            yield EventRow(*values)


def event_ids_after(
    store: Store, filters: Filters, after_id: int, *, limit: int
) -> tuple[Sequence[int], int]:
    """The next events stored since an id, oldest first, and the id to pass next time."""
    last_id = last_event_id(store)
    where = for_events(store, filters)
    where.add(f"e.id > {after_id:d} AND e.id <= {last_id:d}")
    following = f"SELECT id, at FROM event_rows e NOT INDEXED WHERE {where} ORDER BY id LIMIT {limit:d}"
    ids = where.ids(f"SELECT id FROM ({following}) ORDER BY at, id")
    return ids, max(ids) if len(ids) == limit else last_id


def last_event_id(store: Store) -> int:
    """It changes whenever an event is added."""
    return int(store.value("SELECT value FROM meta WHERE name = 'last_event'"))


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
        where.among("e.id", matches)
    if filters.since is None:
        newest = f"SELECT at, type, 1 FROM event_rows e WHERE {where} ORDER BY at DESC"
        rows = list(where.fetch(f"{newest} LIMIT {HISTOGRAM_EVENTS + 1}"))
    else:
        grain = bucket_width(period_of(store, filters), buckets)
        grouped = f"SELECT at - at % {grain}, type, count(*) FROM event_rows e WHERE {where} GROUP BY 1, 2"
        rows = list(where.fetch(f"{grouped} ORDER BY 1 DESC"))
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
