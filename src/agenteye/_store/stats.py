"""Calls, failures, latency, tokens and cost, by any combination of dimensions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from agenteye._store.database import Store
from agenteye._store.errors import UserError
from agenteye._store.events import bucket_width
from agenteye._store.filters import Filters, Where, for_spans
from agenteye._store.sessions import Row, field_names

CALL_KINDS = ("model", "tool", "hook")
PERCENTILES = (50, 95, 99)

_DIMENSIONS = {kind: f"iif(p.kind = '{kind}', p.name, NULL)" for kind in CALL_KINDS} | {
    "kind": "p.kind",
    "name": "p.name",
    "agent": "p.agent_id",
    "environment": "p.environment",
    "session": "(SELECT session_id FROM session_rows WHERE key = p.session)",
    "hour": "strftime('%Y-%m-%dT%H:00:00Z', p.started_at / 1000000, 'unixepoch')",
    "day": "date(p.started_at / 1000000, 'unixepoch')",
}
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
    "durations": "group_concat(nullif(p.duration_ms, -1))",
}


def stats(store: Store, filters: Filters, by: Sequence[str] = (), *, bucket: int | None = None) -> list[Row]:
    """One row for each group, with the most calls first, or in order of time if grouped by it.

    With `bucket` microseconds, rows are also split by `time`, the start of their bucket.
    """
    known = field_names(store, limit=10_000)
    for name in by:
        if name not in _DIMENSIONS and name not in known and store.value("SELECT 1 FROM session_rows"):
            raise UserError(f"Cannot group by {name!r}. Group by {', '.join([*_DIMENSIONS, *known[:20]])}.")
    where = for_spans(store, filters)
    _choose_kinds(where, filters, by)
    keys = {name: _DIMENSIONS.get(name, "label_of(p.fields, ?)") for name in by}
    custom = [name for name in keys if name not in _DIMENSIONS]
    if bucket:
        keys["time"] = f"p.started_at - p.started_at % {int(bucket)}"
    grouping = (
        f"GROUP BY {', '.join(str(place + 1) for place in range(len(keys)))}" if keys else "GROUP BY 1 = 1"
    )
    query = (
        f"SELECT {', '.join([*keys.values(), *_MEASURES.values()])} FROM span_rows p WHERE {where} {grouping}"
    )
    rows = [
        dict(zip(keys, row, strict=False)) | _measured(dict(zip(_MEASURES, row[len(keys) :], strict=True)))
        for row in store.db.execute(query, (*custom, *where.values))
    ]
    times = [name for name in keys if name in ("time", "day", "hour")]
    return sorted(rows, key=lambda row: ([row[name] for name in times], -row["calls"]))


def chart_bucket(store: Store, filters: Filters, *, buckets: int = 48) -> int:
    """A `bucket` that suits the filters' period."""
    first = store.value("SELECT min(at) FROM event_rows WHERE at >= ?", filters.since or 0) or 0
    last = store.value("SELECT max(at) FROM event_rows WHERE at < ?", filters.until or 2**62) or 0
    return bucket_width(last - first, buckets)


def restrict_to_group(where: Where, filters: Filters, group: Mapping[str, str | None]) -> None:
    _choose_kinds(where, filters, list(group))
    for name, value in group.items():
        if name in _DIMENSIONS:
            where.add(f"{_DIMENSIONS[name]} IS ?", value)
        else:
            where.add("label_of(p.fields, ?) IS ?", name, value)


def _choose_kinds(where: Where, filters: Filters, by: Sequence[str]) -> None:
    """Grouping by a kind's names means that kind. Otherwise it is all calls, unless types were chosen."""
    named = [name for name in by if name in CALL_KINDS]
    where.among("p.kind", named or (() if filters.type else CALL_KINDS))


def _measured(sums: dict[str, Any]) -> Row:
    durations = sorted(orjson.loads(f"[{sums.pop('durations') or ''}]"))
    cost, priced, with_usage = sums.pop("cost"), sums.pop("priced"), sums.pop("with_usage")
    return {
        **sums,
        "input_tokens": sums["fresh_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"],
        "failure_rate": sums["failures"] / sums["calls"],
        **{f"p{rank}_ms": percentile(durations, rank) for rank in PERCENTILES},
        "total_ms": round(sum(durations), 3),
        "cost_usd": round(cost, 12) if priced or not sums["model_calls"] else None,
        "calls_without_price": with_usage - priced,
        "calls_without_usage": sums["model_calls"] - with_usage,
    }


def percentile(ordered: Sequence[float], rank: int) -> float | None:
    """By nearest rank, so always a value that occurred."""
    return ordered[math.ceil(len(ordered) * rank / 100) - 1] if ordered else None


def total(rows: Sequence[Row]) -> Row:
    """The calls, failures and cost of all rows together."""
    names = "calls", "model_calls", "failures", "calls_without_price", "calls_without_usage"
    sums: Row = {name: sum(row[name] for row in rows) for name in names}
    priced = sums["model_calls"] - sums["calls_without_price"] - sums["calls_without_usage"]
    return sums | {
        "cost_usd": sum(row["cost_usd"] or 0 for row in rows) if priced or not sums["model_calls"] else None
    }
