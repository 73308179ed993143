"""95% intervals for the difference between two means, when observations come in sessions.

The turns of one session resemble each other, so a session counts once, however many turns it has.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import mul
from statistics import fmean
from typing import NamedTuple

CONFIDENCE = 0.95

# Fewer identical results than this can be luck: five coins fall alike more often than one time in twenty.
_LEAST_WITHOUT_SPREAD = 6
_LOPSIDED = 2  # One side has over this many times the sessions of the other.
_ROUNDING = 1e-9  # A difference that is smaller, relative to the means, comes from adding up floats.
_INTEGRATION_STEPS = 200


@dataclass(frozen=True, slots=True)
class Sample:
    """One side's observations: for each session, their sum and how many they are."""

    totals: Sequence[float]
    counts: Sequence[int]

    def __len__(self) -> int:
        return len(self.totals)

    def mean(self) -> float:
        return math.fsum(self.totals) / sum(self.counts)

    def spread(self) -> float:
        """The variance that one session adds to the mean. With one turn each, the plain sample variance."""
        if len(self) < 2:
            return 0.0
        mean, usual_count = self.mean(), sum(self.counts) / len(self)
        residuals = [total - mean * count for total, count in zip(self.totals, self.counts, strict=True)]
        return sum(map(mul, residuals, residuals)) / usual_count**2 / (len(self) - 1)


@dataclass(frozen=True)
class Cases:
    """A sample, and the case that each of its sessions belongs to."""

    sample: Sample
    names: Sequence[Hashable]

    @cached_property
    def means(self) -> dict[Hashable, float]:
        totals = dict.fromkeys(self.names, 0.0)
        counts = dict.fromkeys(totals, 0)
        for case, total, count in zip(self.names, self.sample.totals, self.sample.counts, strict=True):
            totals[case] += total
            counts[case] += count
        return {case: total / counts[case] for case, total in totals.items()}

    def spreads(self) -> dict[Hashable, tuple[float, int]]:
        """Each case's spread, and its number of sessions."""
        places: defaultdict[Hashable, array[int]] = defaultdict(lambda: array("i"))
        for place, case in enumerate(self.names):
            places[case].append(place)
        totals, counts = self.sample.totals, self.sample.counts
        return {
            case: (Sample([totals[at] for at in own], [counts[at] for at in own]).spread(), len(own))
            for case, own in places.items()
        }


class Estimate(NamedTuple):
    """Two means, and the interval of b minus a. It has no ends if the data are too few."""

    a: float
    b: float
    difference: float
    low: float | None
    high: float | None


def independent(a: Sample, b: Sample, *, is_rate: bool = False) -> Estimate:
    """Welch's interval, widened where a small side may by luck have missed the rare, large values.

    Twenty sessions without a failure have no spread of their own, and by Welch's formula alone would differ
    from any large side that has a few. So the error is at least what the spread of both sides implies.
    """
    mean_a, mean_b, fewest = a.mean(), b.mean(), min(len(a), len(b))
    if fewest < 2:
        return _estimate(mean_a, mean_b, None)
    spread_a, spread_b = a.spread(), b.spread()
    if is_rate:
        spread_a, spread_b = max(spread_a, _least_spread(len(a))), max(spread_b, _least_spread(len(b)))
    error_a, error_b = spread_a / len(a), spread_b / len(b)
    if _is_rounding(math.sqrt(error_a + error_b), mean_a, mean_b):
        return _estimate(mean_a, mean_b, 0.0 if fewest >= _LEAST_WITHOUT_SPREAD else None)
    freedom = (error_a + error_b) ** 2 / (error_a**2 / (len(a) - 1) + error_b**2 / (len(b) - 1))
    welch = t_quantile(freedom) * math.sqrt(error_a + error_b)
    pooled = t_quantile(len(a) + len(b) - 2) * math.sqrt(_pooled_error(spread_a, len(a), spread_b, len(b)))
    return _estimate(mean_a, mean_b, max(welch, pooled))


def paired(cases_a: Cases, cases_b: Cases, *, is_rate: bool = False) -> Estimate:
    """The paired t interval. Each session belongs to a case that both sides ran, and cases weigh the same."""
    a, b, means_a, means_b = cases_a.sample, cases_b.sample, cases_a.means, cases_b.means
    mean_a, mean_b, cases = fmean(means_a.values()), fmean(means_b.values()), list(means_a)
    if len(cases) < 2:
        return _estimate(mean_a, mean_b, None)
    differences = Sample([means_b[case] - means_a[case] for case in cases], [1] * len(cases))
    error = differences.spread() / len(cases)
    if is_rate:
        error = max(error, _least_spread(len(a)) / len(a) + _least_spread(len(b)) / len(b))
    if max(len(a), len(b)) > _LOPSIDED * min(len(a), len(b)):  # For the same reason as in `independent`.
        spreads_a, spreads_b = cases_a.spreads(), cases_b.spreads()
        within_cases = [_pooled_error(*spreads_a[case], *spreads_b[case]) for case in cases]
        error = max(error, fmean(within_cases) / len(cases))
    if _is_rounding(math.sqrt(error), mean_a, mean_b):
        return _estimate(mean_a, mean_b, 0.0 if len(cases) >= _LEAST_WITHOUT_SPREAD else None)
    return _estimate(mean_a, mean_b, t_quantile(len(cases) - 1) * math.sqrt(error))


def difference(a: float, b: float) -> float:
    """b minus a, but 0 if that is only rounding."""
    return 0.0 if _is_rounding(b - a, a, b) else b - a


def t_quantile(freedom: float) -> float:
    """The half-width of Student's t interval, in standard errors. SciPy has it, at 100 MB."""
    # With t = sqrt(freedom) * tan(angle), the density is a power of the angle's cosine.
    scale = 2 * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)

    def density(angle: float) -> float:
        return scale * math.pow(math.cos(angle), freedom - 1)

    angle = 0.0
    while True:  # Newton's method, which rises to the answer from below.
        step = angle / _INTEGRATION_STEPS
        covered = step * sum(density((index + 0.5) * step) for index in range(_INTEGRATION_STEPS))
        if CONFIDENCE - covered < 1e-10:
            return math.sqrt(freedom) * math.tan(angle)
        angle += (CONFIDENCE - covered) / density(angle)


def _pooled_error(spread_a: float, size_a: int, spread_b: float, size_b: int) -> float:
    """The variance of a difference, if both sides have one spread."""
    spread = (spread_a * (size_a - 1) + spread_b * (size_b - 1)) / max(1, size_a + size_b - 2)
    return spread * (1 / size_a + 1 / size_b)


def _least_spread(sessions: int) -> float:
    """A floor for the spread of a rate that never varied: as if half a session had differed."""
    return 0.5 / sessions


def _is_rounding(amount: float, *means: float) -> bool:
    return abs(amount) <= _ROUNDING * max(map(abs, means))


def _estimate(a: float, b: float, margin: float | None) -> Estimate:
    change = difference(a, b)
    if margin is None:
        return Estimate(a, b, change, None, None)
    return Estimate(a, b, change, change - margin, change + margin)
