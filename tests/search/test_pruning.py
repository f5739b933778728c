from runner.search.pruning import Pruner, thresholds
from runner.search.settings import Settings
from runner.search.trials import Thresholds
from tests.search.sweeping import finished

TRIALS = [finished(n, n, 20 - n, [n, 2 * n, None]) for n in range(12)]


def test_the_threshold_is_the_worst_of_the_best_eight():
    assert thresholds(TRIALS, Settings()) == Thresholds([4, 8, None])
    assert thresholds(TRIALS, Settings("time", target=2)) == Thresholds(seconds=16)


def test_there_is_no_threshold_too_early_or_for_a_front_or_when_it_is_off():
    assert thresholds(TRIALS[:11], Settings()) == Thresholds()
    assert thresholds(TRIALS, Settings("time", target=10)) == Thresholds()
    assert (
        thresholds(TRIALS, Settings("front"))
        == thresholds(TRIALS, Settings(prune=False))
        == Thresholds()
    )


def test_a_run_is_judged_at_each_stage_by_its_latest_return():
    pruner = Pruner(100, Thresholds([4, 8, None]))
    assert not pruner.is_behind({"step": 30, "episode_return": 0})
    assert not pruner.is_behind({"step": 40, "episode_return": 4})
    assert pruner.is_behind({"step": 60})
    assert pruner.curve == [4, 4]


def test_a_run_is_ended_once_it_is_slower_than_the_best():
    pruner = Pruner(100, Thresholds(seconds=2))
    assert not pruner.is_behind({"step": 1, "seconds": 2})
    assert pruner.is_behind({"step": 1, "seconds": 3})
