"""The system's limit on file sizes stands in for a full disk: both cut a write short."""

from contextlib import contextmanager

import pytest

from runner.logging.jsonl import JsonlSink
from runner.logging.learning_curve import Figure
from tests.storage.folders import records

resource = pytest.importorskip("resource")
STEPS = [{"step": step} for step in (1, 2, 3)]  # each line has 12 bytes


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [0, 5, 12, 23, 24, 30])
def test_metrics_have_only_whole_lines_and_the_rest_follow_once_there_is_room(tmp_path, size):
    notices = []
    sink = JsonlSink(tmp_path, notices.append)
    with room_for(size):
        for record in STEPS:
            sink.log(record)
    assert records(tmp_path) == STEPS[: size // 12]
    assert "records wait until metrics.jsonl can be written" in notices[0]
    sink.close({})
    assert records(tmp_path) == STEPS


def test_a_run_that_ends_on_a_full_disk_counts_its_lost_records(tmp_path):
    notices = []
    sink = JsonlSink(tmp_path, notices.append)
    with room_for(20):
        for record in STEPS:
            sink.log(record)
        sink.close({})
    assert (records(tmp_path), notices[-1]) == (STEPS[:1], "metrics.jsonl lacks its last 2 records")


def test_a_curve_that_does_not_fit_leaves_no_file(tmp_path):
    figure = Figure(100, 100)
    figure.save(tmp_path / "whole.png")
    with pytest.raises(OSError, match="too large"), room_for(20):
        figure.save(tmp_path / "curve.png")
    assert [path.name for path in tmp_path.iterdir()] == ["whole.png"]
