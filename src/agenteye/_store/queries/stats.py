"""Calls, failures, latency, tokens, cost and scores, by any combination of dimensions."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import orjson

from agenteye._base.errors import UserError
from agenteye._base.quantities import MINUTE, Zone, time_in
from agenteye._model.filters import CALL_KINDS, Filters
from agenteye._model.rows import StatsRow, column_names, stats_row_type
from agenteye._store.database import Store
from agenteye._store.derived import SPAN_MODEL, SPAN_NAME, TOTALS
from agenteye._store.queries.conditions import FIELD_PREFIX, label_of
from agenteye._store.queries.filters import for_spans, narrowed
from agenteye._store.queries.labels import field_names, is_empty, is_field
from agenteye._store.queries.scores import ScoreSummary, summarise
from agenteye._store.queries.where import Where, all_of

BUCKET = "(bucket)"  # A name that no custom field is likely to share.

_DIMENSIONS = {kind: f"iif(p.kind = '{kind}', p.name, NULL)" for kind in CALL_KINDS} | {
    "model": SPAN_MODEL,
    "kind": "p.kind",
    "name": SPAN_NAME,
    "agent": "p.agent_id",
    "approver": "ifnull(p.approver, label_of(p.fields, 'approver'))",
    "environment": "p.environment",
    "session": "(SELECT session_id FROM session_rows WHERE key = p.session)",
}
_TIMES = ("hour", "day")
_QUARTER_HOUR = 15 * MINUTE  # Every time zone's hours begin on one.
_SUMS = {
    "calls": "count(*)",
    "failures": "count(*) FILTER (WHERE p.status = 'failed')",
    **{name: total for name, total in TOTALS.items() if name != "errors"},
}
_DURATIONS = "group_concat(CAST(p.duration_ms * 1000 + 0.5 AS INT)) FILTER (WHERE p.duration_ms >= 0)"

Key = tuple[Any, ...]
Part = tuple[Sequence[Any], list[int]]  # Some calls' _SUMS, and their durations in microseconds, sorted.


class OtherThan(NamedTuple):
    """Stands for every group but some."""

    values: Sequence[str | None]


Group = Mapping[str, str | OtherThan | None]


class Breakdown:
    """The calls that pass the filters, read once and summed up by `by`.

    With `bucket` microseconds they are also split by BUCKET, the start of the bucket in which they started.
    One that started before the period is in the period's first bucket.
    """

    def __init__(
        self, store: Store, filters: Filters, by: Sequence[str], *, bucket: int | None = None
    ) -> None:
        where = for_spans(store, narrowed(store, filters))
        # Time comes first, since rows are stored nearly in its order and so sort faster.
        started = f"max(p.started_at, {filters.since or 0:d})"
        keys = {BUCKET: f"{started} / {bucket:d} * {bucket:d}"} if bucket else {}
        keys |= {dimension(name): _expression(where, name, filters.zone) for name in by}
        self.keys = list(keys)
        self._where, self._expressions = where, keys
        self._kinds = _of_its_kinds(where, filters, by)
        columns = ", ".join([*keys.values(), *_SUMS.values(), _DURATIONS])
        places = ", ".join(str(place + 1) for place in range(len(keys))) or "NULL"
        calls = f"span_rows p WHERE {where} AND {self._kinds}"
        self._parts: list[tuple[Key, Part]] = [
            (tuple(values[: len(keys)]), (values[len(keys) :], sorted(orjson.loads(f"[{durations or ''}]"))))
            for *values, durations in where.fetch(f"SELECT {columns} FROM {calls} GROUP BY {places}")
        ]

    def lump(self, name: str, kept: Sequence[object]) -> None:
        """Make all but some values of a key one, `...`."""
        place = self.keys.index(name)
        self._parts = [
            (key if key[place] in kept else (*key[:place], ..., *key[place + 1 :]), part)
            for key, part in self._parts
        ]

    def rows(self, by: Sequence[str] | None = None, *, with_scores: bool = False) -> list[StatsRow]:
        """By all the keys, or by some. Most calls first, within the order of time if that is a key.

        Scores take a query of their own, and know nothing of `lump`.
        """
        by = self.keys if by is None else by
        places = [self.keys.index(name) for name in by]
        merged: defaultdict[Key, list[Part]] = defaultdict(list)
        for key, part in self._parts:
            merged[tuple(key[place] for place in places)].append(part)
        scores = self._scores(by) if with_scores else {}
        row_type: Callable[..., StatsRow] = stats_row_type(tuple(by))
        rows = [
            row_type(*key, **_figures(merged.get(key, [])), **vars(scores.get(key, ScoreSummary())))
            for key in merged | scores
        ]
        times = [name for name in by if name in (*_TIMES, BUCKET)]
        return sorted(rows, key=lambda row: ([row.group[name] for name in times], -row.calls))

    def _scores(self, by: Sequence[str]) -> dict[Key, ScoreSummary]:
        """Each group's scores.

        Agent runs count as well as calls, so that a turn without a call has a group.
        """
        expressions = [self._expressions[name] for name in by]
        steps = self._kinds
        if not {"kind", "name", *CALL_KINDS}.intersection(by):
            steps += " OR " + all_of(["p.kind = 'agent'", *(f"{each} IS NOT NULL" for each in expressions)])
        where = Where(self._where.store, self._where)
        where.add(str(self._where))
        where.add(steps)
        return summarise(where, expressions)


def dimension(name: str) -> str:
    """A name to group by, such that a custom field called `calls` does not meet the count of calls."""
    return FIELD_PREFIX + name if name in column_names(StatsRow) else name


def field_dimension(field: str) -> str:
    """The name by which to group by a custom field, which may be called `kind` or `day`."""
    return (
        FIELD_PREFIX + field if field in (*_DIMENSIONS, *_TIMES) and field != "approver" else dimension(field)
    )


def restrict_to_group(where: Where, filters: Filters, group: Group) -> None:
    """To the calls behind one row of stats, such as {"tool": "search"}."""
    where.add(_of_its_kinds(where, filters, list(group)))
    for name, value in group.items():
        expression = _expression(where, name, filters.zone)
        if isinstance(value, OtherThan):
            where.add(all_of(f"{expression} IS NOT {where.bind(each)}" for each in value.values))
        else:
            where.add(f"{expression} IS {where.bind(value)}")


def _expression(where: Where, name: str, zone: Zone) -> str:
    store = where.store
    store.define(label_of)
    if name in _DIMENSIONS:
        return _DIMENSIONS[name]
    if name in _TIMES:
        store.db.create_function(f"{name}_label", 1, _time_label(name, zone))
        return f"{name}_label(p.started_at / {_QUARTER_HOUR})"
    field = name.removeprefix(FIELD_PREFIX)
    if not is_field(store, field) and not is_empty(store):
        known = [*_DIMENSIONS, *_TIMES, *map(field_dimension, field_names(store, limit=50))]
        raise UserError(f"Cannot group by {name!r}. Group by {', '.join(dict.fromkeys(known))}.")
    return f"label_of(p.fields, {where.bind(field)})"


def _time_label(name: str, zone: Zone) -> Callable[[int], str]:
    """An SQL function from a quarter of an hour to its day or hour."""

    @lru_cache(maxsize=256)
    def label(quarter: int) -> str:
        time = time_in(zone, quarter * _QUARTER_HOUR)
        if name == "day":
            return time.date().isoformat()
        return time.replace(minute=0).isoformat().replace("+00:00", "Z")

    return label


def _of_its_kinds(where: Where, filters: Filters, by: Sequence[str]) -> str:
    """Grouping by a kind's names means that kind. Otherwise it is all calls, unless types were chosen."""
    named = [name for name in by if name in CALL_KINDS]
    return f"p.kind IN {where.bind_all(named or CALL_KINDS)}" if named or filters.type is None else "1"


def _figures(parts: list[Part]) -> dict[str, Any]:
    sums: dict[str, Any] = {
        name: sum(values[place] for values, _ in parts) for place, name in enumerate(_SUMS)
    }
    durations = parts[0][1] if len(parts) == 1 else sorted(chain.from_iterable(part[1] for part in parts))
    cost, priced, with_usage = sums.pop("cost"), sums.pop("priced_calls"), sums.pop("calls_with_usage")
    return sums | {
        "input_tokens": sums["fresh_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"],
        "failure_rate": sums["failures"] / max(1, sums["calls"]),
        **{
            f"p{rank}_ms": _percentile(durations, rank) / 1000 if durations else None for rank in (50, 95, 99)
        },
        "total_ms": sum(durations) / 1000,
        "cost_usd": round(float(cost), 12) if cost > 0 or priced == sums["model_calls"] else None,
        "calls_without_price": with_usage - priced,
        "calls_without_usage": sums["model_calls"] - with_usage,
    }


def _percentile(ordered: Sequence[int], rank: int) -> int:
    """By nearest rank, so always a value that occurred."""
    return ordered[math.ceil(len(ordered) * rank / 100) - 1]
