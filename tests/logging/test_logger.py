import pytest

from runner.logging.console import PlainSink
from tests.storage.folders import SMALL, records, steps_saved


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_a_sink_that_raises_stops_neither_the_run_nor_the_other_sinks(train, monkeypatch, error):
    def log(self, record):
        raise error("broken")

    monkeypatch.setattr(PlainSink, "log", log)
    result = train(*SMALL, "total_steps=256", "log.console=plain", "backend=torch")
    notice = f"logging to the console has stopped: {error.__name__}: broken"
    assert result.summary["notices"] == [notice]
    assert (steps_saved(result.run_dir), len(records(result.run_dir))) == ([256], 2)
