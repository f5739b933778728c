import itertools
import math

import numpy as np
import pytest

from runner.analysis import statistics
from runner.analysis.statistics import bootstrap_weights, estimate, interquartile_mean, iqm_of


@pytest.mark.parametrize(
    ("values", "mean"),
    [([7], 7), ([1, 2, 6], 3), ([100, 1, 3, -50], 2), ([9, 0, 1, 2, 3, 4, 5, 1000], 3.5)],
)
def test_the_interquartile_mean_drops_a_quarter_at_each_end(values, mean):
    assert iqm_of(np.array(values, float)).value == mean


def test_the_interval_is_that_of_all_possible_draws():
    values = [0.0, 1, 3, 4, 10]
    means = [sum(sorted(draw)[1:4]) / 3 for draw in itertools.product(values, repeat=5)]
    low, high = iqm_of(values).interval
    assert np.quantile(means, 0.015) <= low <= np.quantile(means, 0.035)
    assert np.quantile(means, 0.965) <= high <= np.quantile(means, 0.985)


def test_weights_give_what_the_resampled_runs_themselves_give():
    rng = np.random.default_rng(0)
    x, y, levels = rng.integers(6, size=10) * 1.0, rng.integers(6, size=7) * 1.0, np.arange(6.0)
    x_weights, y_weights = bootstrap_weights([5, 5], 50), bootstrap_weights([7], 50, stream=1)
    found = np.c_[
        interquartile_mean(x, x_weights),
        statistics.mean(x, x_weights),
        statistics.median(x, x_weights),
        statistics.median(y, y_weights),
        statistics.probability_of_improvement(x, y, x_weights, y_weights),
        statistics.performance_profile(x, x_weights, levels).T,
    ]
    for draw, row in enumerate(found):
        a, b = (np.repeat(v, w[:, draw].astype(int)) for v, w in [(x, x_weights), (y, y_weights)])
        wins = np.mean([(np.sign(i - j) + 1) / 2 for i in a for j in b])
        plain = [np.mean(sorted(a)[2:8]), a.mean(), np.median(a), np.median(b), wins]
        assert row == pytest.approx([*plain, *(np.mean(a > level) for level in levels)])


def test_the_spread_between_envs_does_not_widen_an_interval():
    values = np.repeat([0.0, 10, 500], 4)
    found = estimate(interquartile_mean(values, bootstrap_weights([4, 4, 4])))
    assert found.interval == (found.value, found.value) == (90, 90)


def test_an_env_with_more_runs_does_not_count_for_more():
    values, weights = np.repeat([0.0, 1], [2, 10]), bootstrap_weights([2, 10])
    assert interquartile_mean(values, weights)[0] == pytest.approx(0.5)
    assert statistics.mean(values, weights)[0] == pytest.approx(0.5)


def test_one_run_on_an_env_gives_no_interval():
    assert estimate(statistics.mean(np.arange(4.0), bootstrap_weights([1, 3]))).interval is None


def test_a_median_counts_the_runs_that_never_arrive():
    weights = bootstrap_weights([5])
    assert estimate(statistics.median(np.array([1, 2, 3, math.inf, math.inf]), weights)) == (
        statistics.Estimate(3, (1, math.inf))
    )
    assert statistics.median(np.array([1, 2, *[math.inf] * 3]), weights)[0] == math.inf
