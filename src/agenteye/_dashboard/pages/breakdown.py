"""Calls grouped by one dimension, in a table and in charts, or by two in a two-way table."""

from collections.abc import Callable, Iterator
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from agenteye._base.errors import UserError
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.breakdown_charts import GroupCharts, may_be_drawn
from agenteye._dashboard.pages.calls import naming
from agenteye._dashboard.pages.page import Page, filter_choices, paged, recent_period, window_end
from agenteye._explorer import Explorer, dimension, field_dimension
from agenteye.read import StatsRow

SCORE_PREFIX = "score:"

_USUAL_DIMENSIONS = ("model", "tool", "hook", "agent", "environment")
_OTHER_DIMENSIONS = ("kind", "session", "day", "hour")
_MOST_COLUMNS = 30
_GROUPS_AT_ONCE = 5000
_FIGURES: dict[str, Callable[[StatsRow], float | None]] = {
    **{name: attrgetter(name) for name in ("calls", "failures", "failure_rate", "total_ms", "cost_usd")},
    **{name: attrgetter(name) for name in ("p50_ms", "p95_ms", "p99_ms", "input_tokens", "output_tokens")},
    "cached": lambda row: row.cache_read_tokens / row.input_tokens if row.input_tokens else None,
}


class TwoWay(NamedTuple):
    """Its rows and columns are also their totals."""

    across: str
    columns: list[StatsRow]
    more_columns: int  # How many are left out.
    cells: dict[tuple[str | None, str | None], StatsRow]
    largest: float


def breakdown(reader: Explorer, address: Address) -> Page:
    by, across = dimension(address.get("by") or "model"), dimension(address.get("across"))
    period = recent_period(reader, address)
    shared = {
        "by": by,
        "period": period,
        "naming": naming,
        "usual_dimensions": _USUAL_DIMENSIONS,
        "other_dimensions": [*map(field_dimension, reader.names.fields()), *_OTHER_DIMENSIONS],
        "choices": filter_choices(reader, address),
    }
    if across and across != by:
        return Page("two_way.html", **shared, **_two_way(reader, period, by, across))
    buckets = reader.figures.buckets(about=36, **period.filters)
    with reader.figures.breakdown([by], edges=buckets.edges, **period.filters).read() as sums:
        groups = _notable(sums.rows([by], with_scores=True), by, address)
        table = _table(address, by, groups, [*sums.rows([], with_scores=True)])
        drawn = GroupCharts(period, by, groups, buckets)
        charts = drawn.draw(sums, score=address.get("score"))
    return Page("breakdown.html", **shared, **table, charts=charts, colours=drawn.colours)


def _notable(groups: Iterator[StatsRow], by: str, address: Address) -> list[StatsRow]:
    """The groups in their order. Of very many, only those that the table or a chart may show."""
    kept = list(islice(groups, _GROUPS_AT_ONCE))
    while more := list(islice(groups, max(_GROUPS_AT_ONCE, len(kept)))):
        up_to_page = _sorted(kept, by, address)[: window_end(address)]
        wanted = {row.group[by] for row in (*up_to_page, *may_be_drawn(kept))}
        kept = [row for row in kept if row.group[by] in wanted] + more
    return kept


def _table(address: Address, by: str, groups: list[StatsRow], totals: list[StatsRow]) -> dict[str, Any]:
    """`totals` has one row, or none if no call matches."""
    return {
        "groups": paged(_sorted(groups, by, address), address),
        "most_calls": max((group.calls for group in groups), default=0),
        "total": totals[0] if totals else None,
        "scores": sorted(totals[0].score_counts) if totals else [],
    }


def _two_way(reader: Explorer, period: Address, by: str, across: str) -> dict[str, Any]:
    shown = period.get("show") or "calls"
    figure, with_scores = _figure(shown), shown.startswith(SCORE_PREFIX)
    with reader.figures.breakdown([by, across], **period.filters).read() as sums:
        rows = _notable(sums.rows([by], with_scores=with_scores), by, period)
        context = _table(period, by, rows, [*sums.rows([], with_scores=True)])
        all_columns = sums.rows([across], with_scores=with_scores)
        columns, more_columns = list(islice(all_columns, _MOST_COLUMNS)), sum(1 for _ in all_columns)
        places = {(row.group[by], column.group[across]) for row in context["groups"] for column in columns}
        cells, largest = {}, 0.0
        for cell in sums.rows(with_scores=with_scores):
            largest = max(largest, abs(figure(cell) or 0))
            if (place := (cell.group[by], cell.group[across])) in places:
                cells[place] = cell
    table = TwoWay(across, columns, more_columns, cells, largest)
    return context | {"table": table, "shown": shown, "figure": figure}


def _sorted(groups: list[StatsRow], by: str, address: Address) -> list[StatsRow]:
    """Groups that lack the figure come last."""
    sort, descending = address.get("sort"), address.get("order") != "asc"
    if not sort:
        return groups
    key: Callable[[StatsRow], Any] = (lambda row: row.group[by]) if sort == "name" else _figure(sort)
    known = sorted((group for group in groups if key(group) is not None), key=key, reverse=descending)
    return known + [group for group in groups if key(group) is None]


def _figure(name: str) -> Callable[[StatsRow], float | None]:
    if name.startswith(SCORE_PREFIX):
        return lambda row: row.scores.get(name.removeprefix(SCORE_PREFIX))
    if name not in _FIGURES:
        raise UserError(f"{name!r} is not a figure. Use {', '.join(_FIGURES)} or {SCORE_PREFIX}NAME.")
    return _FIGURES[name]
