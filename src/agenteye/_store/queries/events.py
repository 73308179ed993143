"""Queries for events."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

import orjson

from agenteye._base.buckets import Buckets, cut
from agenteye._base.quantities import MINUTE, now, parse_time
from agenteye._model.filters import Filters
from agenteye._model.rows import EventRow, column_names
from agenteye._store.database import Store
from agenteye._store.queries.filters import for_events, narrowed
from agenteye._store.queries.where import ROWS_AT_ONCE, Where, select_by_id
from agenteye._store.text import events_with, read_lines

HISTOGRAM_EVENTS = 50_000
_CLOCK_ERROR = 5 * MINUTE  # An event that is dated further ahead than this is from the future.
_EARLIEST = parse_time("2020-01-01")  # One that is dated before this is from a clock that was never set.


class Histogram(NamedTuple):
    """Events over time."""

    buckets: Buckets
    tallies: list[dict[str, int]]  # Each bucket's, by event type.
    misdated: int  # How many are from a wrong clock, and in no bucket.
    is_complete: bool  # False if older events match too.


def event_ids(
    store: Store, filters: Filters, *, limit: int | None = None, before: int | None = None
) -> Sequence[int]:
    """Oldest first. With `limit`, the newest so many; with `before`, only those before that event."""
    if limit is None and filters.search and filters == Filters(search=filters.search, zone=filters.zone):
        where = for_events(store, Filters())
        where.among("e.id", events_with(store, filters.search))
    else:
        where = for_events(store, narrowed(store, filters, limit))
    if before is not None:
        at = store.value("SELECT at FROM event_rows WHERE id = ?", before)
        # Once that event is pruned, only the order of storing is known.
        where.add(f"e.id < {before:d}" if at is None else where.bound("(e.at, e.id) < (?, ?)", at, before))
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


def last_erasure(store: Store) -> int:
    """It changes whenever sessions are erased."""
    return int(store.value("SELECT value FROM meta WHERE name = 'erased_at'") or 0)


def failed_among(store: Store, ids: Sequence[int]) -> Sequence[int]:
    """Those that the filter `failed` keeps."""
    where = for_events(store, Filters(failed=True))
    where.among("e.id", ids)
    return where.ids(f"SELECT id FROM event_rows e WHERE {where}")


def histogram(
    store: Store, filters: Filters, *, about: int, is_bounded: bool, matches: list[int] | None = None
) -> Histogram:
    """Counts in about so many buckets. If it is bounded, of the newest HISTOGRAM_EVENTS matches.

    A caller that has the ids of all the matches spares it a second search.
    """
    if matches is None:
        where = for_events(store, filters)
    else:
        where = Where(store)
        where.among("e.id", matches)
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)  # By the place of a bucket.
    if is_bounded:
        query = f"SELECT at, type FROM event_rows e WHERE {where} ORDER BY at DESC"
        arrays = "json_group_array(at), json_group_array(type)"  # Much quicker to fetch than rows.
        (newest,) = where.fetch(f"SELECT {arrays} FROM ({query} LIMIT {HISTOGRAM_EVENTS + 1})")
        times, types = map(orjson.loads, newest)
        is_complete = len(times) <= HISTOGRAM_EVENTS
        times, types = times[:HISTOGRAM_EVENTS][::-1], types[:HISTOGRAM_EVENTS][::-1]
        drawn = (
            times[bisect_left(times, _EARLIEST) : bisect_left(times, now() + _CLOCK_ERROR)] or times or [0]
        )
        buckets = cut(drawn[0], drawn[-1], filters.zone, about=about)
        starts = [bisect_left(times, edge) for edge in buckets.edges]
        for place, (start, end) in enumerate(pairwise(starts)):
            if start < end:
                counts[place].update(types[start:end])
        misdated = len(times) - (starts[-1] - starts[0])
    else:
        is_complete, buckets = True, buckets_of_period(store, filters, about=about)
        query = f"SELECT {place_among(buckets.edges, 'at')}, type, count(*) FROM event_rows e WHERE {where}"
        for place, type_, count in where.fetch(f"{query} GROUP BY 1, 2"):
            counts[place][type_] = count
        misdated = counts.pop(len(buckets.edges) - 1, Counter()).total()
    first, last = min(counts, default=0), max(counts, default=0)
    tallies = [dict(counts[place]) for place in range(first, last + 1)]
    return Histogram(buckets.between(first, last), tallies, misdated, is_complete)


def buckets_of_period(store: Store, filters: Filters, *, about: int) -> Buckets:
    """From the first to the last stored event between `since` and `until`.

    Those from a wrong clock are left out, unless there are no others: one would squeeze the rest.
    """
    since, until = filters.since or 0, filters.until or 2**62
    end = "SELECT {}(at) FROM event_rows WHERE at >= ? AND at < ?"
    for period in (max(since, _EARLIEST), min(until, now() + _CLOCK_ERROR)), (since, until):
        first, last = (store.value(end.format(which), *period) or 0 for which in ("min", "max"))
        if last:
            break
    return cut(first, last, filters.zone, about=about)


def place_among(edges: Sequence[int], time: str) -> str:
    """SQL for the place of the last edge that a time has reached, or else 0. A wrong clock gets the last."""

    def by_halves(first: int, last: int) -> str:
        if first == last:
            return str(first)
        half = (first + last + 1) // 2
        return f"iif({time} < {edges[half]:d}, {by_halves(first, half - 1)}, {by_halves(half, last)})"

    return f"iif({time} < {min(edges[0], _EARLIEST):d}, {len(edges) - 1}, {by_halves(0, len(edges) - 1)})"
