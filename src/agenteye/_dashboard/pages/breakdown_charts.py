"""The breakdown's charts. Each draws its own worst groups, and each mark leads to the calls behind it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from agenteye._base.buckets import Buckets
from agenteye._base.wording import count_text, duration_text
from agenteye._dashboard import charts
from agenteye._dashboard.address import Address, query_text
from agenteye._dashboard.captions import dollars_text, group_text, percent_text, score_text, time_parameter
from agenteye._dashboard.pages.calls import naming
from agenteye._explorer import BUCKET, CallSums, OtherThan
from agenteye.read import StatsRow

_GROUPS_DRAWN = 5
_COLOURS = [f"series-{number}" for number in range(10)]

Figure = Callable[[StatsRow], float | None]


class ChartMeasure(NamedTuple):
    title: str
    figure: Figure
    text: charts.Format
    badness: Figure | None = None  # Lines are drawn for the worst groups. Without this, all groups stack up.
    is_of_failures: bool = False
    sort: str | None = None  # Of the list of calls.


_OF_ALL_CALLS = [
    ChartMeasure("Calls", attrgetter("calls"), count_text),
    ChartMeasure(
        "Failure rate",
        attrgetter("failure_rate"),
        percent_text,
        # So that 1 failure in 1 call does not outrank 30 in 100.
        badness=lambda row: row.failures * row.failure_rate,
        is_of_failures=True,
    ),
    ChartMeasure(
        "p95 latency", attrgetter("p95_ms"), duration_text, badness=attrgetter("p95_ms"), sort="slowest"
    ),
]
_OF_MODEL_CALLS = [
    ChartMeasure("Tokens", lambda row: row.input_tokens + row.output_tokens, count_text),
    ChartMeasure("Cost", attrgetter("cost_usd"), dollars_text, sort="costliest"),
]


def _of_score(name: str) -> ChartMeasure:
    def badness(row: StatsRow) -> float | None:
        return -row.scores[name] if name in row.scores else None

    return ChartMeasure(f"Score: {name}", lambda row: row.scores.get(name), score_text, badness)


def may_be_drawn(groups: list[StatsRow]) -> Iterator[StatsRow]:
    """The groups without which the charts might be different."""
    yield max(groups, key=attrgetter("model_calls"))
    for measure in (*_OF_ALL_CALLS, *_OF_MODEL_CALLS, *map(_of_score, _score_names(groups))):
        yield from _worst(groups, measure)


def _score_names(groups: list[StatsRow]) -> list[str]:
    return sorted({name for group in groups for name in group.scores})


def _worst(groups: list[StatsRow], measure: ChartMeasure) -> list[StatsRow]:
    badness = measure.badness or measure.figure
    known = [group for group in groups if badness(group) is not None]
    if (
        measure.is_of_failures
    ):  # Groups without failures would be lines at 0, and hide the points of the others.
        known = [group for group in known if group.failures] or known
    known.sort(key=lambda group: -(badness(group) or 0))
    return known[:_GROUPS_DRAWN]


class GroupCharts:
    """`groups` are the rows of the whole period, most calls first."""

    def __init__(self, address: Address, by: str, groups: list[StatsRow], buckets: Buckets) -> None:
        self._address = address
        self._by = by
        self._groups = groups
        self._buckets = buckets
        self._narrowing = cache(self._narrow_to)  # The charts have the same buckets.
        self.colours: dict[str | None, str] = {}  # Each group's in the first chart that draws it.

    def draw(self, sums: CallSums, score: str) -> list[charts.Chart]:
        """With a chart of the score that is named, or else of the first. This lumps `sums`."""
        if not self._groups:
            return []
        measures = _OF_ALL_CALLS + (_OF_MODEL_CALLS if any(row.model_calls for row in self._groups) else [])
        if scores := _score_names(self._groups):
            measures.append(_of_score(score if score in scores else scores[0]))
        worst = [[row.group[self._by] for row in _worst(self._groups, measure)] for measure in measures]
        sums.lump(self._by, [*chain(*worst)])
        misdated = len(self._buckets.edges) - 1
        if not (rows := [row for row in sums.rows(with_scores=bool(scores)) if row.group[BUCKET] < misdated]):
            return []
        return [self._chart(measure, names, rows) for measure, names in zip(measures, worst, strict=True)]

    def _chart(self, measure: ChartMeasure, names: list[str | None], rows: list[StatsRow]) -> charts.Chart:
        first, last = rows[0].group[BUCKET], rows[-1].group[BUCKET]
        period = self._buckets.between(first, last)
        values: dict[str | None, dict[int, float]] = {name: defaultdict(int) for name in names}
        rest: dict[int, float] = defaultdict(int)
        for row in rows:
            if (value := measure.figure(row)) is not None:
                values.get(row.group[self._by], rest)[row.group[BUCKET] - first] += value
        failed = self._address.get("failed") or None
        only_failed = "failed=1" if measure.is_of_failures and not failed else ""
        series = [
            charts.Series(group_text(name), colour, values[name], query_text(naming(name)), only_failed)
            for name, colour in zip(names, self._colours_of(names), strict=True)
        ]

        calls = self._address.to_calls(by=self._by, since=None, until=None, failed=failed, sort=measure.sort)

        def link(start: int, end: int) -> str:
            return f"{calls}&{self._narrowing(start, end)}"

        if measure.badness:
            return charts.lines(measure.title, period, series, measure.text, link)
        series.append(charts.Series("others", "other", rest, query_text(naming(OtherThan(names)))))
        return charts.stacked(measure.title, period, series, measure.text, link)

    def _colours_of(self, names: list[str | None]) -> Iterator[str]:
        """A group keeps its colour from chart to chart. When colours run out, one chart's still differ."""
        for name in names:
            if name not in self.colours and len(self.colours) < len(_COLOURS):
                self.colours[name] = _COLOURS[len(self.colours)]
        taken = [self.colours.get(name) for name in names]
        free = (colour for colour in _COLOURS if colour not in taken)
        return (colour or next(free) for colour in taken)

    def _narrow_to(self, start: int, end: int) -> str:
        """The query for a bucket's calls.

        Calls that started before the period count in the first bucket alone.
        """
        started = None if start == self._buckets.edges[0] else f"started_at>={time_parameter(start)}"
        return query_text(self._address.narrowed(start, end) | {"where": started})
