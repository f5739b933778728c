import shlex
import signal
import sys

import psutil
import pytest

import runner
from runner.algos.ppo import PPO
from runner.cli.main import main
from runner.training import signals
from tests.processes import has_records, heed_ctrl_c, started
from tests.storage.folders import SMALL, records, steps_saved, summary_of

posix = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals and quoting")


def signals_in_third_update(monkeypatch, *numbers):
    def update(self, index, progress, original=PPO.update):
        for number in numbers * (index == 2):
            signal.raise_signal(number)
        original(self, index, progress)

    monkeypatch.setattr(PPO, "update", update)


@posix
@pytest.mark.parametrize(
    "names", [["SIGINT", "SIGINT"], ["SIGTERM", "SIGTERM"], ["SIGHUP"], ["SIGUSR2"]]
)
def test_a_signal_ends_the_update_saves_and_prints_a_command_that_resumes(
    tmp_path, monkeypatch, capsys, names
):
    numbers, folder = [getattr(signal, name) for name in names], tmp_path / "it's $HOME; a run"
    if signal.getsignal(numbers[0]) == signal.SIG_IGN:
        pytest.skip("the tests run under nohup")
    monkeypatch.setattr(signals, "ECHO_SECONDS", 1000)
    signals_in_third_update(monkeypatch, *numbers)
    cheap = ["env=probe", *SMALL, "backend=torch", "device=cpu", "log.curve=false"]
    words = [*cheap, "total_steps=512", f"hydra.run.dir={folder}"]
    assert main(words) == 128 + numbers[0]
    summary = summary_of(folder)
    assert (summary["status"], summary["ended_by"], summary["steps"]) == ("stopped", names[0], 384)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    command = capsys.readouterr().err.partition("to resume from step 384: ")[2].splitlines()[0]
    assert shlex.split(command) == ["python", "-m", "runner", "resume", str(folder)]
    assert main(shlex.split(command)[3:]) == 0
    assert steps_saved(folder) == [384, 512]


@posix
def test_submitits_handler_gets_its_warning_after_the_run_has_saved(train, tmp_path, monkeypatch):
    """At a preemption, SIGTERM comes first, and submitit ignores that one."""
    saved_by_then = []

    def requeue(*_):
        saved_by_then.extend(steps_saved(tmp_path / "run0"))
        sys.exit(-1)

    handlers = {signal.SIGTERM: lambda *_: None, signal.SIGUSR2: requeue}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    signals_in_third_update(monkeypatch, *handlers)
    try:
        with pytest.raises(SystemExit):
            train(*SMALL, "backend=torch")
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    assert saved_by_then == [384]


def test_a_second_ctrl_c_does_not_wait_for_the_update(train, tmp_path, monkeypatch):
    monkeypatch.setattr(signals, "ECHO_SECONDS", -1)
    signals_in_third_update(monkeypatch, signal.SIGINT, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(*SMALL, "checkpoint.interval=256")
    summary = summary_of(tmp_path / "run0")
    assert summary["status"] == "stopped"
    assert summary["steps"] == summary["checkpoint_step"] == 256


@posix
@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_run_locks_its_folder_and_a_signal_to_all_its_processes_saves_it_and_ends_them(
    tmp_path, capsys, number
):
    env = ["env=gym", "env.id=CartPole-v1", "env.workers=1", "env.num_envs=8", "threads=1"]
    words = [*env, "total_steps=1e12", "log.interval=1", "log.curve=false", "hydra.run.dir=run"]
    with started(tmp_path, words, heed_ctrl_c) as command:
        command.wait_for(has_records(tmp_path))
        assert main(["resume", str(tmp_path / "run")]) == 2
        assert "is in use by another run" in capsys.readouterr().err
        run = psutil.Process(command.pid)
        workers = [child for child in run.children() if "spawn_main" in str(child.cmdline())]
        for process in (*workers, run):  # as Slurm does, and a terminal with Ctrl-C
            process.send_signal(number)
        assert command.status() == 128 + number, command.output
    summary = summary_of(tmp_path / "run")
    assert (summary["status"], summary["checkpoint_step"]) == ("stopped", summary["steps"])
    assert [worker.is_running() for worker in workers] == [False]


@pytest.mark.parametrize("measure", ["episode_return", "eval_return"])
def test_a_run_ends_at_the_first_record_that_reaches_the_target_return(train, measure):
    words = ["eval.interval=4096"] * (measure == "eval_return")
    result = train("stop.at_return=0.7", "eval.episodes=256", *words)
    *before, last = (r[measure] for r in records(result.run_dir) if measure in r)
    assert max(before) < 0.7 <= last
    assert (result.summary["status"], result.summary["ended_by"]) == ("finished", "return")
    assert result.summary["best"] == {
        "step": result.summary["steps"],
        "return": last,
        "by": measure,
    }
    assert runner.resume(result).summary == result.summary
    longer = ("stop.at_return=null", f"total_steps={result.summary['steps'] + 1}")
    assert runner.resume(result, *longer).summary["ended_by"] == "total_steps"


def test_a_time_limit_ends_each_launch_with_a_score_and_a_resume_command(train, capsys):
    result = train(
        *SMALL, "stop.after_seconds=1e-9", "backend=torch", "eval.episodes=4", "log.interval=1e9"
    )
    assert (result.summary["ended_by"], result.summary["eval"]["episodes"]) == ("time", 4)
    assert "to resume from step 128: " in capsys.readouterr().err
    runner.resume(result)
    assert [record["step"] for record in records(result.run_dir)] == [128, 256]
