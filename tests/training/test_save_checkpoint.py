"""Tests which checkpoints a run keeps, and what survives an error."""

import errno
import os
import sys
import time

import numpy as np
import psutil
import pytest
import torch

import runner
from runner.algos.ppo import PPO
from runner.errors import EnvError, TrainingError
from runner.storage import checkpoint
from runner.storage.checkpoint import weights_sha256
from runner.training.save_checkpoint import Saver
from tests.envs.toys import Counter
from tests.processes import limit_files, started
from tests.storage.folders import (
    SMALL,
    checkpoints,
    contents,
    format_1,
    records,
    steps_saved,
    summary_of,
)

FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_the_last_few_and_the_best_are_kept(train):
    seen = {}

    def watch(record, policy):
        if "episode_return" in record:
            seen[record["episode_return"], record["step"]] = weights_sha256(policy)

    words = (
        "total_steps=2000",
        "checkpoint.interval=384",
        "checkpoint.keep=2",
        "algo.learning_rate=0",
    )
    result = train(*SMALL, *words, callback=watch)
    assert steps_saved(result.run_dir) == [1920, 2048]
    value, step = max(seen)
    assert step < 1920
    assert result.summary["best"] == {"step": step, "return": value, "by": "episode_return"}
    assert weights_sha256(runner.load(result.best).policy) == seen[value, step]
    assert result.summary["checkpoints"] == 6
    assert "checkpoint" in result.summary["seconds_by_step"]


def test_by_default_checkpoints_follow_the_clock_and_slow_ones_come_less_often(train, monkeypatch):
    skipped, real, write = [0.0], time.perf_counter, Saver._write

    def after(seconds, work):
        def slowly(*arguments):
            skipped[0] += seconds
            return work(*arguments)

        return slowly

    monkeypatch.setattr(time, "perf_counter", lambda: real() / 1000 + skipped[0])
    monkeypatch.setattr(PPO, "update", after(25, PPO.update))
    monkeypatch.setattr(Saver, "_write", after(1.1, write))
    result = train(*SMALL, "total_steps=1280")
    # 60 s take three updates; and then 100 times a checkpoint's 1.1 s take five.
    assert steps_saved(result.run_dir) == [3 * 128, 8 * 128, 10 * 128]
    assert result.summary["checkpoint_seconds"] == pytest.approx(3 * 1.1, abs=0.2)
    assert result.summary["train_seconds"] == pytest.approx(10 * 25 + 2 * 1.1, abs=0.2)


class WithLargeBuffer(PPO):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.buffer = torch.from_numpy(np.zeros(10**8, np.uint8))

    def update(self, index, progress):
        assert self.buffer[-1] == index
        self.buffer[-1] += 1

    def state(self):
        return {"buffer": self.buffer}


@pytest.mark.skipif(sys.platform != "linux", reason="untouched memory, and holes in files")
def test_an_empty_buffer_takes_no_disk_and_no_memory_and_is_not_read_to_load_the_policy(train):
    def used(*_):
        memory.append(psutil.Process().memory_info().rss)

    memory, words = [], (*SMALL, f"algo._target_={__name__}.WithLargeBuffer", "total_steps=128")
    (path,) = checkpoints(train(*words, callback=used).run_dir)
    assert path.stat().st_blocks * 512 < 10**7 < 10**8 < path.stat().st_size
    before = psutil.Process().io_counters().read_chars
    checkpoint.read(path)
    assert psutil.Process().io_counters().read_chars - before < 10**6
    runner.resume(path, "total_steps=256", callback=used, allow_import=True)
    assert memory[1] - memory[0] < 5 * 10**7


def test_a_gradient_that_is_not_finite_is_named_and_the_last_good_checkpoint_stays(
    train, tmp_path, monkeypatch, backend, capsys
):
    def update(self, index, progress, original=PPO.update):
        self.reward_scale.fill_(torch.nan if index == 5 else 1)
        original(self, index, progress)

    words = (*SMALL, "total_steps=1024", "checkpoint.interval=256", f"backend={backend}")
    with monkeypatch.context() as patch:
        patch.setattr(PPO, "update", update)
        with pytest.raises(
            TrainingError, match=r"by step 768: the gradient of network\.\S+ is not"
        ):
            train(*words, "log.interval=1e9")
    folder = tmp_path / "run0"
    assert (summary_of(folder)["status"], steps_saved(folder)) == ("failed", [256, 512])
    assert "to resume from step 512: python -m runner resume" in capsys.readouterr().err
    assert all(weights.isfinite().all() for weights in runner.load(folder).policy.parameters())
    assert runner.resume(folder).summary["status"] == "finished"


def test_after_a_bad_observation_the_run_saves_a_checkpoint_that_loads_and_resumes(train, tmp_path):
    class GoesBad(Counter):
        taken = 0

        def step(self, action):
            observation, *rest = super().step(action)
            self.taken += 1
            return observation * (np.nan if self.taken == 14 else 1), *rest

    words = ("env.num_envs=2", "env.workers=0", "algo.horizon=4", "algo.minibatch_size=8")
    rest = ("total_steps=32", "checkpoint.interval=16", "backend=torch", "eval.episodes=0")
    with pytest.raises(EnvError, match=r"after step 24, .*observation\[0\] is nan"):
        train(*words, *rest, "policy.scaling.kind=none", env=GoesBad)
    failed = summary_of(folder := tmp_path / "run0")
    assert (failed["status"], failed["checkpoint_step"]) == ("failed", 24)
    assert weights_sha256(runner.load(folder).policy) == failed["weights_sha256"]
    notices = runner.resume(folder, env=GoesBad).summary["notices"]
    assert any("because the env had failed" in note for note in notices)
    assert [record["step"] for record in records(folder)] == [8, 16, 24, 32]


def test_a_disk_that_is_full_for_a_while_costs_no_older_checkpoint_and_not_the_run(
    train, tmp_path, monkeypatch
):
    def full(handle):
        raise FULL

    def fill_and_free(record, policy, real=os.fsync):
        saved.append(steps_saved(tmp_path / "run0"))
        monkeypatch.setattr(os, "fsync", full if 128 < record["step"] < 512 else real)

    saved, words = [], ("total_steps=512", "checkpoint.interval=1", "checkpoint.keep=1")
    result = train(*SMALL, *words, callback=fill_and_free)
    assert [*saved, steps_saved(result.run_dir)] == [[], [128], [128], [128], [512]]
    assert f"the older ones stay: {FULL.strerror}" in result.summary["notices"][-1]
    assert not list(result.run_dir.rglob("*.partial"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="POSIX limits")
def test_a_last_checkpoint_that_the_system_refuses_fails_the_run_and_damages_no_other(tmp_path):
    before = contents((folder := format_1(tmp_path)) / "checkpoints")
    words = ["resume", "run", "total_steps=22000", "checkpoint.keep=1"]
    with started(tmp_path, words, limit_files) as command:
        assert command.status() == 1
        assert "error: cannot write" in command.output.splitlines()[-1]
    after = contents(folder / "checkpoints")
    assert all(after[path] == before[path] for path in before if "step_" in path.name)
    assert summary_of(folder)["status"] == "failed"
    # The policy alone was small enough.
    assert weights_sha256(runner.load(folder).policy) == summary_of(folder)["weights_sha256"]
