import itertools

import numpy as np
import pytest

from runner.analysis.statistics import bootstrap_interval, curve, interquartile_mean


@pytest.mark.parametrize(
    ("values", "mean"),
    [([7], 7), ([1, 2, 6], 3), ([100, 1, 3, -50], 2), ([9, 0, 1, 2, 3, 4, 5, 1000], 3.5)],
)
def test_the_interquartile_mean_drops_a_quarter_at_each_end(values, mean):
    assert interquartile_mean(np.array(values, float)) == mean


def test_the_interval_is_that_of_all_possible_draws():
    values = [0.0, 1, 3, 4, 10]
    means = [sum(sorted(draw)[1:4]) / 3 for draw in itertools.product(values, repeat=5)]
    low, high = bootstrap_interval(np.array(values))
    assert np.quantile(means, 0.01) <= low <= np.quantile(means, 0.04)
    assert np.quantile(means, 0.96) <= high <= np.quantile(means, 0.99)


def test_seeds_with_different_records_are_aggregated_where_all_have_begun():
    early = [{"seconds": x, "return": 10 * x} for x in (1, 3)]
    late = [{"seconds": 0}, *({"seconds": x, "return": 0} for x in (2, 4))]
    joined = curve([early, late], "return", "seconds")
    assert joined.x.tolist() == [2, 3, 4]
    assert joined.y.tolist() == [10, 15, 15]
    assert joined.band.tolist() == [[0, 0, 0], [20, 30, 30]]


def test_a_long_run_is_averaged_down_so_that_no_record_is_skipped():
    records = [{"step": step, "return": 1000.0 * (step == 4321)} for step in range(10_000)]
    line = curve([records], "return", "step")
    assert (len(line.y), line.y.sum()) == (100, 10)
