"""Whether both sides of a comparison were seen alike. A release that crashes before it is scored was not."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agenteye._analysis.comparison_row import ComparisonRow
from agenteye._analysis.confidence import Sample, t_quantile

MOST_LEFT_OUT = 0.1
_SPARSE = 2 / 3  # A score that neither side has for more of its cases is feedback, which comes by chance.


@dataclass
class Turns:
    """The turns of one side."""

    cases: list[str | None] = field(default_factory=list)  # For each session, its case if sides are paired.
    counts: "array[int]" = field(default_factory=lambda: array("i"))  # And how many of its turns count.
    running: list[int] = field(default_factory=list)  # For each session that has any, the turns that run.
    unpaired: int = 0  # Those that have no case.

    @cached_property
    def ran(self) -> set[str | None]:
        return set(self.cases)


def check_coverage(
    row: ComparisonRow, a: Turns, covered_a: Sequence[int], b: Turns, covered_b: Sequence[int]
) -> None:
    """Count what a row leaves out, and take its verdict away if that could hide a change, or fake one."""
    row.turns_a, row.running_a, row.unpaired_a, row.unknown_a = _counts(a, covered_a)
    row.turns_b, row.running_b, row.unpaired_b, row.unknown_b = _counts(b, covered_b)
    row.no_verdict = _missing_cases(row, a, b) or _uneven_shares(_seen(a, covered_a), _seen(b, covered_b))
    if row.no_verdict:
        row.verdict = None


def _counts(turns: Turns, covered: Sequence[int]) -> tuple[int, int, int, int]:
    counted, running = sum(turns.counts), sum(turns.running)
    return counted + running + turns.unpaired, running, turns.unpaired, counted - sum(covered)


def _seen(turns: Turns, covered: Sequence[int]) -> Sample:
    """Its mean is the share of turns that have the metric. One that hangs has none."""
    return Sample([*covered, *[0] * len(turns.running)], [*turns.counts, *turns.running])


def _uneven_shares(a: Sample, b: Sample) -> str | None:
    if not a or not b:
        return None
    share_a, share_b = a.mean(), b.mean()
    if min(share_a, share_b) >= (1 - MOST_LEFT_OUT) * max(share_a, share_b):
        return None
    if_alike = Sample([*a.totals, *b.totals], [*a.counts, *b.counts]).spread() * (1 / len(a) + 1 / len(b))
    if abs(share_a - share_b) <= t_quantile(max(len(a) + len(b) - 2, 1)) * math.sqrt(if_alike):
        return None
    return f"{share_a:.1%} of A's turns have it, and {share_b:.1%} of B's"


def _missing_cases(row: ComparisonRow, a: Turns, b: Turns) -> str | None:
    if row.pairs is None:
        return None
    missing_a, missing_b = len(row.missing_a), len(row.missing_b)
    cases = row.pairs + missing_a + missing_b
    if row.pairs + missing_b <= _SPARSE * len(a.ran) and row.pairs + missing_a <= _SPARSE * len(b.ran):
        missing_a, missing_b, cases = len(b.ran - a.ran), len(a.ran - b.ran), len(a.ran | b.ran)
    side, missing = ("A", missing_a) if missing_a > missing_b else ("B", missing_b)
    return f"{side} lacks {missing:,} of {cases:,} cases" if missing > MOST_LEFT_OUT * cases else None
