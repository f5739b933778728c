"""`bench --only sharing` measures the effect. These tests give the readings that it follows."""

import itertools
import sys
import threading

import pytest

from runner.devices import spinning
from runner.devices.cpu import torch_threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP is torch's on Linux")

CALM, CONTENDED, BUSY_WITH_ITSELF = (1, 1.0), (100, 1.0), (100, 2.0)


def teams_kept(monkeypatch, windows):
    """Whether a team is kept before each window of (preemptions, cores used), and at the end."""
    kept, finished, totals = [], threading.Event(), [0, 0.0, 0.0]
    readings = itertools.chain([CALM], windows)

    def usage():
        threads = sum(thread.name == "runner.spinning" for thread in threading.enumerate())
        if not finished.is_set():
            kept.append(threads > 1)
        if (reading := next(readings, None)) is None:
            finished.set()
        totals[:] = map(sum, zip(totals, (*(reading or CALM), 1), strict=True))
        return tuple(totals)

    monkeypatch.setattr(spinning, "_usage", usage)
    monkeypatch.setattr(spinning, "_WINDOW_SECONDS", 0.001)
    with torch_threads(2), spinning.spinning_only_alone(2):
        assert finished.wait(60)
    assert "runner.spinning" not in [thread.name for thread in threading.enumerate()]
    return kept[1:]


def test_idle_teams_are_kept_from_contention_until_ten_calm_windows(monkeypatch):
    kept = teams_kept(monkeypatch, [CALM, CONTENDED, *[CALM] * 10, CONTENDED])
    assert kept == [False, False, *[True] * 10, False, True]


def test_a_run_that_gets_all_its_cores_keeps_spinning(monkeypatch):
    assert teams_kept(monkeypatch, [BUSY_WITH_ITSELF] * 3) == [False] * 4
