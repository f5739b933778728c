import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.search.finalists import candidates, standings
from runner.search.objective import front, pareto_front, ranked
from runner.search.settings import Settings
from runner.training.confidence import interval
from tests.search.sweeping import failed, finished


def numbers(items):
    return [item.number for item in items]


def reruns(**by_finalist):
    return [
        finished(0, *result, finalist=int(name[1:]))
        if result
        else failed(0, finalist=int(name[1:]))
        for name, results in by_finalist.items()
        for result in results
    ]


@pytest.mark.parametrize(
    ("count", "quantile"), [(2, 12.706), (4, 3.182), (10, 2.262), (100, 1.984), (10**6, 1.960)]
)
def test_the_interval_is_students(count, quantile):
    low, high = interval([6.0, 8.0] * (count // 2))
    assert (low + high) / 2 == pytest.approx(7)
    assert (high - 7) * math.sqrt(count - 1) == pytest.approx(quantile, abs=1e-3)


def test_a_lucky_trial_loses_on_fresh_seeds():
    trials = [finished(0, 100), finished(1, 80), finished(2, 10)]
    found = standings(trials, reruns(t0=[(20,), (40,)], t1=[(70,), (74,)]), Settings(finalists=2))
    assert [(each.number, each.mean) for each in found] == [(1, 72), (0, 30)]


def test_a_recipe_that_fails_on_a_seed_loses_to_one_that_does_not():
    runs = reruns(t0=[(90,), None], t1=[(70,), (74,)])
    found = standings([finished(0, 100), finished(1, 80)], runs, Settings())
    assert [(each.number, each.failed) for each in found] == [(1, 0), (0, 1)]


def test_time_ranks_those_that_reach_the_target_by_seconds_and_then_the_others_by_score():
    trials = [finished(0, 10, 1), finished(1, 50, 9), finished(2, 49, 2), finished(3, 99, 5)]
    assert numbers(ranked([*trials, failed(4)], Settings("time", 50))) == [3, 1, 2, 0]


def test_the_quickest_of_the_finalists_that_reach_the_target_most_often_wins():
    runs = reruns(t0=[(60, 1), (40, 1)], t1=[(90, 4), (90, 4)], t2=[(50, 3), (51, 3)])
    trials = [finished(number, 60) for number in range(3)]
    assert numbers(standings(trials, runs, Settings("time", 50))) == [2, 1, 0]


def test_finalists_for_time_are_not_all_among_the_quickest():
    trials = [finished(n, 60, seconds) for n, seconds in enumerate([1, 1.1, 1.6, 2, 3])]
    trials.append(finished(5, 10, 9))
    assert numbers(candidates(trials, Settings("time", 50, finalists=4))) == [0, 2, 4, 1]


def test_finalists_are_spread_along_the_front():
    trials = [finished(n, n, n + 1) for n in range(5)] + [finished(5, 1, 3), finished(6, 4, 9)]
    assert numbers(front(trials)) == [0, 1, 2, 3, 4]
    assert numbers(candidates(trials, Settings("front", finalists=3))) == [4, 2, 0]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), unique=True))
def test_the_pareto_front_is_what_no_other_point_beats(points):
    unbeaten = [
        p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)
    ]
    assert pareto_front(points, lambda point: point) == sorted(unbeaten)
