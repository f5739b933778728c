"""`resume MULTIRUN_FOLDER`, after a signal or a kill."""

import json
import multiprocessing
import signal
import sys
from contextlib import contextmanager

import pytest

from runner.cli.main import main
from runner.launch import multirun, workers
from scripts.check_multirun_kills import check
from tests.launch.traps import TRAPPED, summary, with_traps
from tests.processes import started

QUICK = ["env=probe", "device=cpu", "total_steps=20000", "eval.episodes=4", "log.console=quiet"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    yield from with_traps(tmp_path, monkeypatch)


@posix
@pytest.mark.parametrize(("trap", "name"), [("interrupt", "SIGINT"), ("warn", "SIGUSR2")])
def test_at_a_signal_the_job_saves_no_other_starts_and_a_resume_does_the_rest(
    tmp_path, capsys, monkeypatch, trap, name
):
    words = ["-m", *QUICK, TRAPPED, f"algo.trap={trap},none", "multirun.workers=1", "threads=1"]
    words += ["hydra.sweep.dir=m"]
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert main(words) == 128 + signal.Signals[name]
    assert f"resume {tmp_path / 'm'} --allow-import" in capsys.readouterr().err
    stopped = summary(tmp_path / "m/0")
    assert (stopped["ended_by"], stopped["checkpoint_step"]) == (name, stopped["steps"])
    assert 0 < stopped["steps"] < 20000
    assert not (tmp_path / "m/1").exists()

    if trap == "warn":  # Slurm requeues the job, and so repeats its command
        monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
        assert main(words) == 0
    else:
        assert main(["resume", str((tmp_path / "m").rename("moved")), "--allow-import"]) == 0
    first, second = map(summary, sorted(tmp_path.glob("m*/[01]")))
    assert first["weights_sha256"] == second["weights_sha256"]


def fork_the_workers():
    """This process has imported everything, so it need not wait for a fork server."""
    workers._CONTEXT, workers._SECONDS_TO_CLOSE = multiprocessing.get_context("fork"), 0
    workers.warm_up = multirun.warm_up = lambda: None


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_multirun_that_is_killed_and_resumed_ends_with_the_same_weights(tmp_path):
    @contextmanager
    def start(words):
        with started(tmp_path, words, fork_the_workers) as command:
            yield command.pid

    words = [*QUICK, "seed=1,2,3", "total_steps=1e5", "checkpoint.interval=8192", "threads=1"]
    assert check(tmp_path, [*words, "multirun.workers=2"], 2, 0, start) > 0


def test_a_resume_leaves_a_diverged_job_alone_and_refuses_what_it_cannot_do(tmp_path, capsys):
    assert main(["-m", *QUICK, "algo.learning_rate=1e12", "hydra.sweep.dir=m"]) == 1
    assert main(["resume", "m"]) == 1
    assert "no job left" in capsys.readouterr().err
    assert main(["resume", "m", "algo.gamma=0.5"]) == 2
    assert "resume that job's folder" in capsys.readouterr().err

    stored = json.loads((path := tmp_path / "m/multirun.json").read_text())
    job = stored["jobs"][0] | {"folder": "1"}
    for change, message in [
        ({"format_version": 2}, "Upgrade runner"),
        ({"jobs": [{}]}, "is damaged"),
        ({"jobs": [job | {"base": 3}]}, "is damaged"),
        ({"jobs": [job | {"folder": "../other"}]}, "outside its own"),
        ({"jobs": [job | {"values": {"algo._target_": "traps.Trapped"}}]}, "--allow-import"),
        ({"jobs": [job], "launcher": ["++hydra.launcher.setup=['ls']"]}, "--allow-import"),
    ]:
        path.write_text(json.dumps(stored | change))
        assert main(["resume", "m"]) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "m/1").exists()
