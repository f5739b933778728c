import psutil
import pytest

from runner.bench import sharing
from runner.bench.measure import speed_of
from runner.errors import TrainingError

TINY = ["env=probe", "device=cpu", "backend=torch", "threads=1"]


def test_a_repeat_is_scored_by_its_slowest_run_as_a_share_of_the_lone_run(bench, monkeypatch):
    turns = iter([[100], [50, 30], [9, 0, 9], [60], [10, 70], [20, 25, 30]])
    monkeypatch.setattr(sharing, "rates_at_once", lambda *_: next(turns))
    result, text = bench("sharing", repeats=2)
    assert [row["share_of_lone"] for row in result["sharing"]] == [1, 0.3, 0.2]
    assert [row["median_share_of_lone"] for row in result["sharing"]] == [1, 0.25, 0.125]
    assert "30.0%" in text and "12.5%" in text


def test_repeats_are_reported_by_the_fastest_and_the_median():
    runs = [{"backend": "", "threads": 1, "steps": 1, "steps_per_second": n} for n in (2, 9, 1)]
    speed = speed_of(runs)
    assert (speed["steps_per_second"], speed["median_steps_per_second"]) == (9, 2)


@pytest.mark.slow
@pytest.mark.long
def test_runs_train_through_one_window_and_none_is_left_behind(monkeypatch):
    monkeypatch.setattr(sharing, "WINDOW_SECONDS", 0.5)
    before = set(psutil.Process().children())
    first, second = sharing.rates_at_once(TINY, 2)
    assert first > 0 and second > 0
    assert set(psutil.Process().children()) <= before


@pytest.mark.slow
def test_runs_that_make_no_update_in_time_score_zero(monkeypatch):
    monkeypatch.setattr(sharing, "START_SECONDS", 0.0)
    monkeypatch.setattr(sharing, "WINDOW_SECONDS", 0.001)
    assert sharing.rates_at_once(TINY, 2) == [0, 0]


@pytest.mark.slow
@pytest.mark.long
def test_a_run_that_ends_early_is_an_error_and_not_a_share():
    with pytest.raises(TrainingError, match=r"(?s)ended early.*algo\.gamma=2"):
        sharing.rates_at_once([*TINY, "algo.gamma=2"], 1)
