import threading

import pytest

from runner.logging.background import Background


class Slow:
    def __init__(self, gate, fails_at=None):
        self.gate, self.fails_at, self.seen = gate, fails_at, []

    def open(self):
        self.gate.wait()
        return self

    def log(self, record):
        if record["step"] == self.fails_at:
            raise OSError("it broke")
        self.seen.append(record["step"])

    def close(self, summary):
        self.seen.append(summary["status"])


def test_records_wait_for_a_sink_that_hangs_and_the_caller_does_not():
    slow = Slow(threading.Event())
    background = Background(slow.open, 0, 60)
    for step in range(3):
        background.log({"step": step})
    assert slow.seen == []
    slow.gate.set()
    background.close({"status": "finished"})
    assert slow.seen == [0, 1, 2, "finished"]


def test_a_sink_that_never_closes_is_given_up():
    slow = Slow(threading.Event())
    with pytest.raises(TimeoutError):
        Background(slow.open, 0, 0.01).close({"status": "finished"})
    slow.gate.set()


def test_a_sink_that_raises_gets_no_more_records_and_is_still_closed():
    slow = Slow(threading.Event(), fails_at=1)
    background = Background(slow.open, 0, 60)
    for step in range(3):
        background.log({"step": step})
    slow.gate.set()
    with pytest.raises(OSError, match="it broke"):
        background.close({"status": "finished"})
    assert slow.seen == [0, "finished"]
