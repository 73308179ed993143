"""Calls, failures, latency, tokens, cost and scores, by any combination of dimensions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from agenteye._base.errors import UserError
from agenteye._base.quantities import MINUTE, Zone, time_in
from agenteye._model.filters import CALL_KINDS, Filters
from agenteye._model.rows import StatsRow, column_names, stats_row_type
from agenteye._store.database import Store
from agenteye._store.derived import SPAN_MODEL, SPAN_NAME, TOTALS
from agenteye._store.queries.conditions import FIELD_PREFIX, label_of
from agenteye._store.queries.durations import LISTED, Durations
from agenteye._store.queries.events import place_among
from agenteye._store.queries.filters import for_spans, narrowed
from agenteye._store.queries.labels import field_names, is_empty, is_field
from agenteye._store.queries.scores import ScoreSummary, summaries_query
from agenteye._store.queries.scratch import Scratch, scratch_space
from agenteye._store.queries.where import Where, all_of, as_keys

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
_TIMES = ("hour", "day", "week", "month")
_QUARTER_HOUR = 15 * MINUTE  # Every time zone's hours begin on one.
_SUMS = {
    "calls": "count(*)",
    "failures": "count(*) FILTER (WHERE p.status = 'failed')",
    **{name: total for name, total in TOTALS.items() if name != "errors"},
}
_PART_EVENTS = 250_000  # Calls are summed up by stretches of ids, which bounds a list of durations.


class OtherThan(NamedTuple):
    """Stands for every group but some."""

    values: Sequence[str | None]


Group = Mapping[str, str | OtherThan | None]


class Breakdown:
    """The calls that pass the filters, to be summed up by `by`.

    With `edges` they are also split by BUCKET, the place of the bucket in which they started.
    One that started before the first bucket is in that.
    """

    def __init__(
        self, store: Store, filters: Filters, by: Sequence[str], *, edges: Sequence[int] = ()
    ) -> None:
        where = for_spans(store, narrowed(store, filters))
        # Time comes first, since rows are stored nearly in its order and so sort faster.
        keys = {BUCKET: place_among(edges, "p.started_at")} if edges else {}
        keys |= {dimension(name): _expression(where, name, filters.zone) for name in by}
        self._where, self._keys = where, keys
        self._kinds = _of_its_kinds(where, filters, by)

    def rows(self, *, with_scores: bool = False, limit: int | None = None) -> list[StatsRow]:
        with self.read() as sums:
            return list(islice(sums.rows(with_scores=with_scores), limit))

    @contextmanager
    def read(self) -> Iterator["CallSums"]:
        """Read the calls once, for rows in several groupings, or for more rows than fit in memory."""
        with scratch_space(self._where.store) as scratch:
            yield CallSums(scratch, self._where, self._kinds, self._keys)


class CallSums:
    """A table of parts. Each has the sums and the durations of some calls whose keys are the same."""

    def __init__(self, scratch: Scratch, where: Where, kinds: str, keys: Mapping[str, str]) -> None:
        self.keys = list(keys)
        self._scratch, self._where, self._kinds = scratch, where, kinds
        self._of_step = dict(keys)
        self._of_part = {name: f"key{place}" for place, name in enumerate(keys)}
        sums = ", ".join(f"{total} AS {name}" for name, total in _SUMS.items())
        query = f"""
            SELECT {as_keys(keys.values())} {sums}, {LISTED} AS durations
            FROM span_rows p WHERE {where} AND {kinds}
            GROUP BY {", ".join([*self._of_part.values(), f"p.id / {_PART_EVENTS}"])}"""
        self._parts = scratch.table(query, where.values)

    def lump(self, name: str, kept: Sequence[str | None]) -> None:
        """Make all but some values of a key one value, which is no text."""
        listed = self._where.bind_all(kept)
        for expressions in self._of_step, self._of_part:
            value = expressions[name]
            expressions[name] = f"iif({value} IS NULL OR {value} IN {listed}, {value}, x'')"

    def rows(self, by: Sequence[str] | None = None, *, with_scores: bool = False) -> Iterator[StatsRow]:
        """By all the keys, or by some. Most calls first, within the order of time if that is a key."""
        by = self.keys if by is None else by
        keys = [f"key{place}" for place in range(len(by))]
        times = [key for key, name in zip(keys, by, strict=True) if name in (*_TIMES, BUCKET)]
        members = f"""
            SELECT {as_keys(self._of_part[name] for name in by)} rowid AS part, NULL AS score,
                {", ".join(_SUMS)} FROM {self._parts}"""
        scores = self._scores(by) if with_scores else None
        if scores:  # A group may have scores and no calls.
            members += f" UNION ALL SELECT {as_keys(keys)} NULL, rowid {', 0' * len(_SUMS)} FROM {scores}"
        query = f"""
            SELECT group_concat(part), group_concat(score), {as_keys(keys)}
                {", ".join(f"sum({name})" for name in _SUMS)}
            FROM ({members}) GROUP BY {", ".join(keys) or "NULL"}
            ORDER BY {", ".join([*times, "sum(calls) DESC", *keys])}"""
        row_type: Callable[..., StatsRow] = stats_row_type(tuple(by))
        for part_ids, score_ids, *values in self._scratch.fetch(query, self._where.values):
            durations = Durations(listed for (listed,) in self._select("durations", self._parts, part_ids))
            summary = ScoreSummary.of(self._select("name, category, count, mean", scores, score_ids))
            yield row_type(*values[: len(by)], **_figures(values[len(by) :], durations), **vars(summary))

    def _select(self, columns: str, table: str | None, ids: str | None) -> Iterable[Any]:
        query = f"SELECT {columns} FROM json_each(?) wanted CROSS JOIN {table} t ON t.rowid = wanted.value"
        return self._scratch.fetch(query, [f"[{ids}]"]) if ids else ()

    def _scores(self, by: Sequence[str]) -> str | None:
        """A table of each group's scores.

        Agent runs count as well as calls, so that a turn without a call has a group.
        """
        if not self._where.store.value("SELECT 1 FROM score_rows"):
            return None
        expressions = [self._of_step[name] for name in by]
        steps = self._kinds
        by_callee = not {"kind", "name", *CALL_KINDS}.isdisjoint(by)
        if not by_callee:
            steps += " OR " + all_of(["p.kind = 'agent'", *(f"{each} IS NOT NULL" for each in expressions)])
        query = summaries_query(all_of([str(self._where), steps]), expressions, by_callee=by_callee)
        return self._scratch.table(query, self._where.values)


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
    """An SQL function from a quarter of an hour to its hour, its day, its week's Monday or its month."""

    @lru_cache(maxsize=256)
    def label(quarter: int) -> str:
        time = time_in(zone, quarter * _QUARTER_HOUR)
        if name == "month":
            return time.date().isoformat()[:7]
        if name == "week":
            return (time.date() - timedelta(days=time.weekday())).isoformat()
        if name == "day":
            return time.date().isoformat()
        return time.replace(minute=0).isoformat().replace("+00:00", "Z")

    return label


def _of_its_kinds(where: Where, filters: Filters, by: Sequence[str]) -> str:
    """Grouping by a kind's names means that kind. Otherwise it is all calls, unless types were chosen."""
    named = [name for name in by if name in CALL_KINDS]
    return f"p.kind IN {where.bind_all(named or CALL_KINDS)}" if named or filters.type is None else "1"


def _figures(values: Sequence[Any], durations: Durations) -> dict[str, Any]:
    sums: dict[str, Any] = dict(zip(_SUMS, values, strict=True))
    cost, priced, with_usage = sums.pop("cost"), sums.pop("priced_calls"), sums.pop("calls_with_usage")
    return sums | {
        "input_tokens": sums["fresh_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"],
        "failure_rate": sums["failures"] / max(1, sums["calls"]),
        **{f"p{rank}_ms": durations.percentile_ms(rank) for rank in (50, 95, 99)},
        "total_ms": durations.total_ms(),
        "cost_usd": round(float(cost), 12) if cost > 0 or priced == sums["model_calls"] else None,
        "calls_without_price": with_usage - priced,
        "calls_without_usage": sums["model_calls"] - with_usage,
    }
