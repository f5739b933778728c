import json

import pytest

import runner


def test_tensorboard_shows_each_record_once_after_a_resume(train):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    words = ["total_steps=6000", "threads=1", "checkpoint.interval=2048", "log.tensorboard=true"]
    folder = train(*words).run_dir
    result = runner.resume(min(folder.glob("checkpoints/step*")), "total_steps=8192")
    events = reader.EventAccumulator(str(folder / "tensorboard")).Reload()
    records = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    shown = events.Scalars("episode_return")
    assert [event.step for event in shown] == [2048, 4096, 6144, 8192]
    assert [e.value for e in shown] == pytest.approx([r["episode_return"] for r in records])
    assert [e.value for e in events.Scalars("final/eval_return")] == [result.eval_return]


def test_without_the_extra_the_run_is_refused_before_it_starts(train, tmp_path, monkeypatch):
    monkeypatch.setattr("runner.logging.tensorboard.find_spec", lambda name: None)
    with pytest.raises(runner.RunnerError, match="pip install tensorboard"):
        train("log.tensorboard=true")
    assert not list(tmp_path.iterdir())
