import statistics

import pytest

from runner.search.sampling import Sampler
from runner.search.settings import Settings
from runner.search.space import Dimension
from tests.search.sweeping import failed, finished

SPACE = [Dimension(key, "uniform", 0, 1) for key in "xy"]


def search(outcome, count, seed=1, **settings):
    sampler, trials = Sampler(SPACE, Settings(**settings), seed), []
    for number in range(count):
        point = sampler.propose(trials)
        result = outcome(**point)
        trials.append(
            finished(number, *result, point=point) if result else failed(number, point=point)
        )
    return trials


def bowl(x, y):
    return -((x - 0.2) ** 2) - (y - 0.7) ** 2, 1.0


def late(trials, key):
    return statistics.median(trial.point[key] for trial in trials[-12:])


def test_the_default_sampler_comes_nearer_a_peak_than_random_search():
    def best(seed, **settings):
        return max(trial.result[0] for trial in search(bowl, 40, seed, **settings))

    assert sum(best(seed) > best(seed, sampler="random") for seed in range(4)) >= 3


def test_the_gaussian_process_finds_a_peak_in_a_few_trials():
    pytest.importorskip("scipy")
    assert max(trial.result[0] for trial in search(bowl, 13, sampler="gp")[10:]) > -0.003


def test_the_sampler_leaves_a_region_where_trials_fail():
    trials = search(lambda x, y: (y, 1.0) if x < 0.3 else None, 40)
    assert sum(trial.state == "failed" for trial in trials[-20:]) < 8  # by chance, 14


def test_a_search_for_time_goes_to_the_edge_of_the_target_and_not_to_quick_misses():
    trials = search(lambda x, y: (100 * x, 0.1 + x), 40, objective="time", target=60)
    assert 0.55 < late(trials, "x") < 0.8


def test_a_search_for_the_front_drops_what_only_costs_time():
    trials = search(lambda x, y: (x, 0.1 + x + 5 * y), 40, objective="front")
    assert late(trials, "y") < 0.25


def test_a_new_sampler_proposes_what_the_old_one_would_have():
    trials = search(bowl, 15)
    assert Sampler(SPACE, Settings(), 1).propose(trials[:14]) == trials[14].point
