"""Compare two groups of turns, metric by metric, and tell what accounts for a change."""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import compress
from operator import le
from typing import NamedTuple

from agenteye._analysis import confidence
from agenteye._analysis.comparison_row import Case, Cause, ComparisonRow
from agenteye._analysis.confidence import Cases, Estimate, Sample
from agenteye._analysis.coverage import Turns, check_coverage
from agenteye._model.vocabulary import Direction

# Each is a mean over turns, and lower is better.
FIGURES = ("failure_rate", "errors", "cost_usd", "duration_ms", "tokens", "model_calls", "tool_calls")

_MOST_CAUSES = 3
_LEAST_CAUSE = 0.1  # Of the change in the kind of step that changed the most.
_MOST_CASES = 100


class Observations(NamedTuple):
    """One metric on one side. For each session: its case if sides are paired, a sum, and how many it adds."""

    cases: Sequence[str | None]
    totals: Sequence[float]
    counts: Sequence[int]
    covered: Sequence[int]  # For every session of the side, also one without it: the turns that have it.
    is_rate: bool = False  # Each observation is 0 or 1.

    def without(self, cases: Set[str | None]) -> Cases:
        """The sessions of all other cases."""
        if not cases:
            return Cases(Sample(self.totals, self.counts), self.cases)
        is_kept = [case not in cases for case in self.cases]
        totals, counts = (
            array("d", compress(self.totals, is_kept)),
            array("i", compress(self.counts, is_kept)),
        )
        return Cases(Sample(totals, counts), list(compress(self.cases, is_kept)))


class Observed(NamedTuple):
    """One side."""

    turns: Turns
    metrics: Mapping[str, Observations]

    def of(self, metric: str) -> Observations:
        return self.metrics.get(metric) or Observations((), (), (), [0] * len(self.turns.counts))


class Shares(NamedTuple):
    """What each kind and name of step adds to one side's mean turn. An error's name is its group."""

    by_metric: dict[str, dict[tuple[str, str], float]]
    errors: dict[str, str]  # An example of each group.


def compare(
    a: Observed, b: Observed, directions: Mapping[str, Direction], *, is_paired: bool
) -> list[ComparisonRow]:
    """A row for each score that either side has, and then for each of FIGURES."""
    scores = sorted({*a.metrics, *b.metrics}.difference(FIGURES))
    row_of = _paired_row if is_paired else _independent_row
    rows = []
    for metric in (*scores, *FIGURES):
        observed_a, observed_b = a.of(metric), b.of(metric)
        row = row_of(metric, observed_a, observed_b)
        _keep_possible(row, observed_a, observed_b)
        row.direct("lower" if metric in FIGURES else directions.get(metric))
        check_coverage(row, a.turns, observed_a.covered, b.turns, observed_b.covered)
        rows.append(row)
    return rows


def _keep_possible(row: ComparisonRow, a: Observations, b: Observations) -> None:
    """What is never negative cannot fall by more than all of it, and a share cannot rise past 1."""
    if row.a is None or row.low is None or row.high is None:
        return
    if min(a.totals) >= 0 and min(b.totals) >= 0:
        row.low = max(row.low, 0 - row.a)
        may_be_share = a.is_rate or row.metric not in FIGURES
        if may_be_share and all(all(map(le, side.totals, side.counts)) for side in (a, b)):
            row.high = min(row.high, 1 - row.a)


def add_causes(rows: Iterable[ComparisonRow], shares_a: Shares, shares_b: Shares) -> None:
    """Name the steps whose share of a metric moved the most, in the metric's own direction."""
    examples = shares_a.errors | shares_b.errors
    for row in filter(has_causes, rows):
        a, b = shares_a.by_metric.get(row.metric, {}), shares_b.by_metric.get(row.metric, {})
        sign = 1 if row.verdict == "higher" else -1
        moves = {step: sign * (b.get(step, 0) - a.get(step, 0)) for step in sorted({*a, *b})}
        row.causes = [
            Cause(
                kind=kind,
                name=name,
                error=examples[name] if kind == "error" else None,
                a=a.get((kind, name), 0.0),
                b=b.get((kind, name), 0.0),
            )
            for kind, name in _largest(moves)
        ]


def _largest(moves: Mapping[tuple[str, str], float]) -> list[tuple[str, str]]:
    """The steps that changed most.

    The total of a step's kind must have changed too, since a model that merely replaced another explains
    nothing.
    """
    by_kind: defaultdict[str, float] = defaultdict(float)
    for (kind, _), move in moves.items():
        by_kind[kind] += move
    least = _LEAST_CAUSE * max([0, *by_kind.values()])
    causes = [step for step, move in moves.items() if min(move, by_kind[step[0]]) > least]
    return sorted(causes, key=lambda step: -moves[step])[:_MOST_CAUSES]


def has_causes(row: ComparisonRow) -> bool:
    return row.metric in FIGURES and row.verdict in ("higher", "lower")


def _independent_row(metric: str, a: Observations, b: Observations) -> ComparisonRow:
    sample_a, sample_b = Sample(a.totals, a.counts), Sample(b.totals, b.counts)
    if sample_a and sample_b:
        row = _row(metric, confidence.independent(sample_a, sample_b, is_rate=a.is_rate and b.is_rate))
    else:
        row = ComparisonRow(
            metric, sample_a.mean() if sample_a else None, sample_b.mean() if sample_b else None
        )
    return _counted(row, sample_a, sample_b)


def _paired_row(metric: str, a: Observations, b: Observations) -> ComparisonRow:
    ran_a, ran_b = set(a.cases), set(b.cases)
    shared = (ran_a & ran_b) - {None}
    missing_a, missing_b = (sorted(map(str, ran - shared - {None})) for ran in (ran_b, ran_a))
    if not shared:
        return ComparisonRow(metric, None, None, pairs=0, missing_a=missing_a, missing_b=missing_b)
    cases_a, cases_b = a.without(ran_a - shared), b.without(ran_b - shared)
    row = _row(metric, confidence.paired(cases_a, cases_b, is_rate=a.is_rate and b.is_rate))
    row.pairs, row.missing_a, row.missing_b = len(shared), missing_a, missing_b
    row.risen_cases, row.fallen_cases = (_moved_most(sign, cases_a.means, cases_b.means) for sign in (1, -1))
    return _counted(row, cases_a.sample, cases_b.sample)


def _row(metric: str, estimate: Estimate) -> ComparisonRow:
    row = ComparisonRow(metric, **estimate._asdict())
    if estimate.low is not None and estimate.low > 0:
        row.verdict = "higher"
    elif estimate.high is not None and estimate.high < 0:
        row.verdict = "lower"
    return row


def _counted(row: ComparisonRow, a: Sample, b: Sample) -> ComparisonRow:
    return replace(row, sessions_a=len(a), sessions_b=len(b), count_a=sum(a.counts), count_b=sum(b.counts))


def _moved_most(sign: int, a: Mapping[Hashable, float], b: Mapping[Hashable, float]) -> list[Case]:
    furthest = heapq.nlargest(_MOST_CASES, a, key=lambda case: sign * (b[case] - a[case]))
    moved = [case for case in furthest if sign * confidence.difference(a[case], b[case]) > 0]
    return [Case(case=str(case), a=a[case], b=b[case]) for case in moved]
