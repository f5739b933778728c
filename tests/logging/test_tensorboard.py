import pytest

import runner
from tests.storage.folders import records


def test_tensorboard_shows_each_record_once_after_a_rename_and_a_resume(train, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    words = ["total_steps=6000", "threads=1", "checkpoint.interval=2048", "log.tensorboard=true"]

    def rename(record, policy):
        if record["step"] == 2048:
            (tmp_path / "run0").rename(tmp_path / "renamed")

    folder = train(*words, callback=rename).run_dir
    events = reader.EventAccumulator(str(folder / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("seconds/collect")] == [2048, 4096, 6144]
    result = runner.resume(min(folder.glob("checkpoints/step*")), "total_steps=8192")
    events = reader.EventAccumulator(str(folder / "tensorboard")).Reload()
    shown = events.Scalars("episode_return")
    assert [event.step for event in shown] == [2048, 4096, 6144, 8192]
    assert [e.value for e in shown] == pytest.approx([r["episode_return"] for r in records(folder)])
    assert [e.value for e in events.Scalars("final/eval_return")] == [result.eval_return]


def test_without_the_extra_the_run_is_refused_before_it_starts(train, tmp_path, monkeypatch):
    monkeypatch.setattr("runner.logging.tensorboard.find_spec", lambda name: None)
    with pytest.raises(runner.RunnerError, match="pip install tensorboard"):
        train("log.tensorboard=true")
    assert not list(tmp_path.iterdir())
