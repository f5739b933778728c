import statistics

import pytest

from runner.errors import InputError
from runner.search.sampling import Sampler
from runner.search.settings import Settings
from runner.search.space import point_of, read_dimension
from tests.search.sweeping import failed


def ranged(distribution, low, high):
    return {"distribution": distribution, "low": low, "high": high}


def draws(entry, count=200):
    dimension = read_dimension("key", entry)
    sampler, trials = Sampler([dimension], Settings(sampler="random"), seed=1), []
    for number in range(count):
        trials.append(failed(number, point=sampler.propose(trials)))
    return [dimension.value(trial.point[dimension.axis]) for trial in trials]


@pytest.mark.parametrize(
    ("entry", "least_median", "most_median"),
    [
        (ranged("uniform", 0, 10), 4, 6),
        (ranged("log", 1e-6, 1), 2e-4, 5e-3),
        (ranged("logit", 0.9, 0.9999), 0.993, 0.9985),
    ],
)
def test_a_range_is_drawn_evenly_on_its_own_scale(entry, least_median, most_median):
    values = draws(entry)
    assert least_median < statistics.median(values) < most_median
    assert entry["low"] <= min(values) < max(values) <= entry["high"]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (ranged("integer", -1, 2), {"-1", "0", "1", "2"}),
        (ranged("power_of_two", 16, 128), {"16", "32", "64", "128"}),
        (
            {"distribution": "choice", "choices": [None, 1, True, "1", [2, 3]]},
            {"None", "1", "True", "'1'", "[2, 3]"},
        ),
    ],
)
def test_each_discrete_value_is_drawn_and_no_other(entry, expected):
    assert set(map(repr, draws(entry, 50))) == expected


def test_a_narrow_range_is_not_rounded_away():
    assert len(set(draws(ranged("uniform", 0.9999990, 0.9999999), 20))) == 20


def test_a_recipe_outside_the_space_has_no_point():
    space = (read_dimension("a", ranged("power_of_two", 2, 8)),)
    assert point_of(space, {"a": 4}) == {"log2(a)": 2}
    assert point_of(space, {"a": 16}) is None
    assert point_of(space, {"a": None}) is None


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (ranged("uniform", 2, 1), "reversed"),
        (ranged("uniform", 1, 1), "empty"),
        (ranged("log", -1, 1), "above 0"),
        (ranged("log", 0, 1), "above 0"),
        (ranged("logit", 0.5, 1), "between 0 and 1"),
        (ranged("integer", 0.5, 3), "whole"),
        (ranged("power_of_two", 16, 100), "powers of two"),
        (ranged("uniform", 0, float("inf")), "takes a number"),
        (ranged("unifrom", 0, 1), "Did you mean 'uniform'"),
        ({"distribution": "log", "low": 1}, "has no high"),
        ({"distribution": "log", "low": 1, "hihg": 2}, "Did you mean 'high'"),
        ({"distribution": "choice", "choices": []}, "not empty"),
        ({"distribution": "choice", "choices": [1, 1]}, "twice"),
        ([1, 2], "needs a distribution"),
    ],
)
def test_a_bad_range_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        read_dimension("key", entry)
