"""Compare two groups of turns, metric by metric, and tell what accounts for a change."""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from agenteye._analysis import confidence
from agenteye._analysis.comparison_row import Case, Cause, ComparisonRow
from agenteye._analysis.confidence import Cases, Estimate, Sample

# Each is a mean over turns, and lower is better. For a score, higher is taken as better.
FIGURES = ("failure_rate", "errors", "cost_usd", "duration_ms", "tokens", "model_calls", "tool_calls")

_MOST_CAUSES = 3
_LEAST_CAUSE = 0.1  # Of the change in the kind of step that changed the most.
_MOST_CASES = 100


class Observations(NamedTuple):
    """One metric on one side. For each session: its case if sides are paired, a sum, and how many it adds."""

    cases: Sequence[str | None]
    totals: Sequence[float]
    counts: Sequence[int]
    is_rate: bool = False  # Each observation is 0 or 1.
    unknown: int = 0
    is_category: bool = False  # Nothing says whether a larger share of it is better.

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


_NOTHING = Observations((), (), ())


class Shares(NamedTuple):
    """What each kind and name of step adds to one side's mean turn. An error's name is its group."""

    by_metric: dict[str, dict[tuple[str, str], float]]
    errors: dict[str, str]  # An example of each group.


def compare(
    a: Mapping[str, Observations], b: Mapping[str, Observations], *, is_paired: bool
) -> list[ComparisonRow]:
    """A row for each score that either side has, and then for each of FIGURES."""
    scores = sorted({*a, *b}.difference(FIGURES))
    row_of = _paired_row if is_paired else _independent_row
    rows = []
    for metric in (*scores, *FIGURES):
        observed_a, observed_b = a.get(metric, _NOTHING), b.get(metric, _NOTHING)
        row = row_of(metric, observed_a, observed_b)
        row.unknown_a, row.unknown_b = observed_a.unknown, observed_b.unknown
        rows.append(row)
    return rows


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
    return row.metric in FIGURES and row.verdict != "unclear"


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
    if not shared:
        return ComparisonRow(metric, None, None, pairs=0)
    cases_a, cases_b = a.without(ran_a - shared), b.without(ran_b - shared)
    row = _row(metric, confidence.paired(cases_a, cases_b, is_rate=a.is_rate and b.is_rate))
    row.pairs = len(shared)
    if not a.is_category:
        row.worse_cases = _worse_cases(metric, cases_a.means, cases_b.means)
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


def _worse_cases(metric: str, a: Mapping[Hashable, float], b: Mapping[Hashable, float]) -> list[Case]:
    sign = 1 if metric in FIGURES else -1
    worst = heapq.nlargest(_MOST_CASES, a, key=lambda case: sign * (b[case] - a[case]))
    worse = [case for case in worst if sign * confidence.difference(a[case], b[case]) > 0]
    return [Case(case=str(case), a=a[case], b=b[case]) for case in worse]
