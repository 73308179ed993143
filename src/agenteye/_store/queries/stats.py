"""Calls, failures, latency, tokens and cost, by any combination of dimensions."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import orjson

from agenteye._base.errors import UserError
from agenteye._store.database import Store
from agenteye._store.queries.events import bucket_width, period_of
from agenteye._store.queries.filters import Filters, Where, for_spans
from agenteye._store.queries.sessions import Row, field_names

CALL_KINDS = ("model", "tool", "hook")
PERCENTILES = (50, 95, 99)
TIME = "(time)"  # A key that no custom field is likely to share.

_DIMENSIONS = {kind: f"iif(p.kind = '{kind}', p.name, NULL)" for kind in CALL_KINDS} | {
    "kind": "p.kind",
    "name": "p.name",
    "agent": "p.agent_id",
    "environment": "p.environment",
    "session": "(SELECT session_id FROM session_rows WHERE key = p.session)",
    "hour": "strftime('%Y-%m-%dT%H:00:00Z', p.started_at / 1000000, 'unixepoch')",
    "day": "date(p.started_at / 1000000, 'unixepoch')",
}
_FIELD = "field:"  # Marks a custom field whose name is taken.
_CUSTOM = "label_of(p.fields, ?)"
_MEASURES = {
    "calls": "count(*)",
    "model_calls": "count(*) FILTER (WHERE p.kind = 'model')",
    "tool_calls": "count(*) FILTER (WHERE p.kind = 'tool')",
    "failures": "count(*) FILTER (WHERE p.status = 'failed')",
    "fresh_tokens": "ifnull(sum(p.fresh_tokens), 0)",
    "cache_read_tokens": "ifnull(sum(p.cache_read_tokens), 0)",
    "cache_write_tokens": "ifnull(sum(p.cache_write_tokens), 0)",
    "output_tokens": "ifnull(sum(p.output_tokens), 0)",
    "cost": "total(p.cost)",
    "priced": "count(p.cost)",
    "with_usage": "count(p.fresh_tokens)",
    "durations": "group_concat(CAST(p.duration_ms * 1000 + 0.5 AS INT)) FILTER (WHERE p.duration_ms >= 0)",
}
_FIGURES = {  # The names in a row, beside its keys.
    *_MEASURES,
    *(f"p{rank}_ms" for rank in PERCENTILES),
    *("input_tokens", "failure_rate", "total_ms", "cost_usd", "calls_without_price", "calls_without_usage"),
} - {"cost", "priced", "with_usage", "durations"}


class Breakdown:
    """The calls that pass the filters, read once and summed up by `by`.

    With `bucket` microseconds they are also split by TIME, the start of their bucket.
    """

    def __init__(
        self, store: Store, filters: Filters, by: Sequence[str], *, bucket: int | None = None
    ) -> None:
        where = for_spans(store, filters)
        _choose_kinds(where, filters, by)
        # Time comes first, since rows are stored nearly in its order and so sort faster.
        keys = {TIME: f"p.started_at - p.started_at % {int(bucket)}"} if bucket else {}
        keys |= {name: _DIMENSIONS.get(name, _CUSTOM) for name in by}
        custom = [name.removeprefix(_FIELD) for name, expression in keys.items() if expression == _CUSTOM]
        _check_fields(store, custom)
        columns = ", ".join([*keys.values(), *_MEASURES.values()])
        places = ", ".join(str(place + 1) for place in range(len(keys))) or "NULL"
        query = f"SELECT {columns} FROM span_rows p WHERE {where} GROUP BY {places}"
        self.keys = list(keys)
        self._groups = [
            [*group, sorted(orjson.loads(f"[{durations or ''}]"))]
            for *group, durations in store.db.execute(query, (*custom, *where.values))
        ]

    def lump(self, name: str, kept: Sequence[object]) -> None:
        """Make all but some values of a key one, `...`."""
        place = self.keys.index(name)
        for group in self._groups:
            if group[place] not in kept:
                group[place] = ...

    def rows(self, by: Sequence[str] | None = None) -> list[Row]:
        """By all the keys, or by some. Most calls first, within the order of time if that is a key."""
        by = self.keys if by is None else by
        places = [self.keys.index(name) for name in by]
        merged: defaultdict[tuple[Any, ...], list[list[Any]]] = defaultdict(list)
        for group in self._groups:
            merged[tuple(group[place] for place in places)].append(group[len(self.keys) :])
        rows = [dict(zip(by, key, strict=True)) | _measured(parts) for key, parts in merged.items()]
        times = [name for name in by if name in ("day", "hour", TIME)]
        return sorted(rows, key=lambda row: ([row[name] for name in times], -row["calls"]))


def dimension(name: str) -> str:
    """A name to group by, such that a custom field called `calls` does not meet the count of calls."""
    return _FIELD + name if name in _FIGURES else name


def stats(store: Store, filters: Filters, by: Sequence[str] = ()) -> list[Row]:
    return Breakdown(store, filters, by).rows()


def _check_fields(store: Store, names: list[str]) -> None:
    known = field_names(store, limit=10_000) if names else []
    for name in names:
        if name not in known and store.value("SELECT 1 FROM session_rows"):
            raise UserError(f"Cannot group by {name!r}. Group by {', '.join([*_DIMENSIONS, *known[:20]])}.")


def chart_bucket(store: Store, filters: Filters, *, buckets: int = 48) -> int:
    """A `bucket` that suits the filters' period."""
    return bucket_width(period_of(store, filters), buckets)


def restrict_to_group(where: Where, filters: Filters, group: Mapping[str, str | None]) -> None:
    _choose_kinds(where, filters, list(group))
    for name, value in group.items():
        if name in _DIMENSIONS:
            where.add(f"{_DIMENSIONS[name]} IS ?", value)
        else:
            where.add(f"{_CUSTOM} IS ?", name.removeprefix(_FIELD), value)


def _choose_kinds(where: Where, filters: Filters, by: Sequence[str]) -> None:
    """Grouping by a kind's names means that kind. Otherwise it is all calls, unless types were chosen."""
    named = [name for name in by if name in CALL_KINDS]
    where.among("p.kind", named or (() if filters.type else CALL_KINDS))


def _measured(parts: list[list[Any]]) -> Row:
    *columns, listed = zip(*parts, strict=True)
    sums: Row = dict(zip(_MEASURES, map(sum, columns), strict=False))
    durations = listed[0] if len(listed) == 1 else sorted(chain.from_iterable(listed))  # In microseconds.
    cost, priced, with_usage = sums.pop("cost"), sums.pop("priced"), sums.pop("with_usage")
    return {
        **sums,
        "input_tokens": sums["fresh_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"],
        "failure_rate": sums["failures"] / sums["calls"],
        **{f"p{rank}_ms": _percentile(durations, rank) / 1000 if durations else None for rank in PERCENTILES},
        "total_ms": sum(durations) / 1000,
        "cost_usd": round(cost, 12) if priced or not sums["model_calls"] else None,
        "calls_without_price": with_usage - priced,
        "calls_without_usage": sums["model_calls"] - with_usage,
    }


def _percentile(ordered: Sequence[int], rank: int) -> int:
    """By nearest rank, so always a value that occurred."""
    return ordered[math.ceil(len(ordered) * rank / 100) - 1]
