"""The intervals agree with SciPy's, and call two samples of one source different one time in twenty."""

import random

import pytest
from scipy import stats

from agenteye._analysis.confidence import Cases, Sample, independent, paired, t_quantile

TRIALS = 1000


def single(values):
    """Sessions of one turn each."""
    return Sample(list(values), [1] * len(values))


def normal(rng, size):
    return single([rng.gauss(10, 2) for _ in range(size)])


def skewed_cost(rng, size):
    return single([rng.lognormvariate(0, 1) for _ in range(size)])


def rare_spike(rng, size):
    return single([rng.random() + 50 * (rng.random() < 0.03) for _ in range(size)])


def long_sessions(rng, size):
    """Every turn of a session costs the same, so counting turns would overstate the evidence."""
    turns = [rng.randint(1, 20) for _ in range(size)]
    return Sample([count * rng.lognormvariate(0, 0.5) for count in turns], turns)


def coin(rng, size):
    return single([rng.random() < 0.5 for _ in range(size)])


def rare_failure(rng, size):
    return single([rng.random() < 0.02 for _ in range(size)])


def paired_cases(pairs):
    """From a sample of each side for each case."""
    sides = list(zip(*pairs, strict=True))
    samples = [single([total for sample in side for total in sample.totals]) for side in sides]
    cases = [[case for case, sample in enumerate(side) for _ in sample.totals] for side in sides]
    return paired(*map(Cases, samples, cases))


def is_clear(estimate):
    return estimate.low is not None and not estimate.low <= 0 <= estimate.high


def false_alarms(source, size_a, size_b):
    rng, is_rate = random.Random(1), source in (coin, rare_failure)
    trials = (independent(source(rng, size_a), source(rng, size_b), is_rate=is_rate) for _ in range(TRIALS))
    return sum(map(is_clear, trials)) / TRIALS


@pytest.mark.parametrize("freedom", [1, 1.3, 2, 5.5, 19, 1000, 10**6])
def test_the_t_quantile_is_scipys(freedom):
    assert t_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-4)


@pytest.mark.parametrize(("size_a", "size_b"), [(3, 3), (20, 20), (500, 500), (200, 15)])
def test_the_interval_is_welchs(size_a, size_b):
    rng = random.Random(size_b)
    a, b = [rng.gauss(10, 1) for _ in range(size_a)], [rng.gauss(11, 3) for _ in range(size_b)]
    estimate = independent(single(a), single(b))
    expected = stats.ttest_ind(b, a, equal_var=False).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=1e-3)


def test_the_paired_interval_is_scipys():
    rng = random.Random(2)
    cases = [(normal(rng, 4), normal(rng, 4)) for _ in range(30)]
    estimate = paired_cases(cases)
    expected = stats.ttest_rel([b.mean() for _, b in cases], [a.mean() for a, _ in cases])
    assert (estimate.low, estimate.high) == pytest.approx(expected.confidence_interval(), abs=1e-4)


def test_the_interval_of_sessions_is_near_a_bootstrap_of_sessions():
    rng = random.Random(3)
    a, b = long_sessions(rng, 300), long_sessions(rng, 300)
    estimate = independent(a, b)

    def error(sample):
        def mean(totals, counts, axis):
            return totals.sum(axis) / counts.sum(axis)

        return stats.bootstrap(
            (sample.totals, sample.counts), mean, paired=True, method="basic", rng=1
        ).standard_error

    margin = 1.96 * (error(a) ** 2 + error(b) ** 2) ** 0.5
    assert estimate.high - estimate.difference == pytest.approx(margin, rel=0.05)


@pytest.mark.parametrize(
    ("source", "size"),
    [(normal, 5), (normal, 50), (skewed_cost, 60), (long_sessions, 15), (coin, 20), (rare_failure, 500)],
)
def test_one_source_is_called_different_one_time_in_twenty(source, size):
    assert 0.03 <= false_alarms(source, size, size) <= 0.07


@pytest.mark.parametrize("source", [skewed_cost, rare_spike, long_sessions, coin, rare_failure])
@pytest.mark.parametrize(("size_a", "size_b"), [(5, 5), (200, 20)])
def test_few_sessions_bring_no_more_false_alarms(source, size_a, size_b):
    assert false_alarms(source, size_a, size_b) <= 0.07


@pytest.mark.parametrize(("source", "runs_a", "least"), [(normal, 1, 0.03), (rare_failure, 30, 0)])
def test_paired_cases_of_one_source(source, runs_a, least):
    rng = random.Random(4)
    trials = (paired_cases([(source(rng, runs_a), source(rng, 1)) for _ in range(20)]) for _ in range(TRIALS))
    assert least <= sum(map(is_clear, trials)) / TRIALS <= 0.07


def test_a_real_change_is_found():
    rng = random.Random(5)
    assert independent(rare_failure(rng, 100), coin(rng, 20), is_rate=True).low > 0


def test_constant_values():
    assert independent(single([2] * 20), single([3] * 20))[2:] == (1, 1, 1)
    assert independent(single([2] * 3), single([3] * 3)).low is None
    assert independent(single([0.1] * 30), Sample([0.1 + 0.1 + 0.1] * 20, [3] * 20))[2:] == (0, 0, 0)
    assert independent(single([0] * 20), single([0] * 20), is_rate=True).high > 0.05
