"""Whole sweeps, with real workers."""

import json
import shlex
import statistics

import optuna
import psutil
import pytest
import yaml

import runner
from runner.cli.main import main
from runner.errors import InputError, TrainingError
from runner.search import pruning
from runner.search.trials import Thresholds
from tests.processes import started
from tests.search.faulty import TARGET, entries
from tests.search.sweeping import RATE, check_faults, summary_in, write_sweep

pytestmark = pytest.mark.slow


def config_in(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())


def test_a_sweep_chooses_on_fresh_seeds_and_prints_the_command_that_trains_the_winner(
    tmp_path, capsys
):
    space = RATE | {"policy.hidden_size": {"distribution": "uniform", "low": 8, "high": 24}}
    path = write_sweep(tmp_path, space, trials=4, finalists=2, seeds=2, workers=2)
    folder = tmp_path / "a [b] é"
    assert main([f"sweep={path}", f"hydra.sweep.dir={folder}", "log.console=plain"]) == 0
    summary, printed = summary_in(folder), capsys.readouterr().out

    trials = summary["trials"]
    assert summary["status"] == "finished"
    assert trials[0]["params"] == {"algo.learning_rate": 0.003, "policy.hidden_size": 32}
    for trial in trials:
        config = config_in(folder / trial["folder"])
        assert trial["params"]["policy.hidden_size"] == config["policy"]["hidden_size"]
        assert trial["params"]["algo.learning_rate"] == config["algo"]["learning_rate"]
    assert not list(folder.rglob("*.png"))
    stored = optuna.load_study(study_name="tiny", storage=f"sqlite:///{folder / 'study.db'}")
    assert [each.value for each in stored.trials] == [trial["score"] for trial in trials]

    winner, second = summary["finalists"]
    assert summary["best"] == winner["number"]
    assert statistics.fmean(winner["scores"]) >= statistics.fmean(second["scores"])
    assert not set(winner["seeds"]) & {trial["seed"] for trial in trials}
    words = shlex.split(printed.rpartition("to train it: python -m runner ")[2])
    again = runner.train(*words, f"seed={winner['seeds'][0]}", "log.curve=false")
    rerun = json.loads((folder / winner["folders"][0] / "summary.json").read_text())
    assert again.summary["weights_sha256"] == rerun["weights_sha256"]
    assert again.eval_return == winner["scores"][0]

    with pytest.raises(InputError, match="already holds a sweep"):
        runner.sweep(path, f"hydra.sweep.dir={folder}")


def test_trials_that_raise_go_nan_hang_or_kill_their_process_fail_and_the_sweep_goes_on(
    tmp_path, monkeypatch
):
    assert "its process" in check_faults(tmp_path, monkeypatch)


def test_a_sweep_whose_first_trials_all_fail_the_same_way_stops_with_that_error(tmp_path):
    path = write_sweep(tmp_path, overrides=[TARGET, "algo.fault=raise"], trials=100)
    with pytest.raises(TrainingError, match=r"same way: ZeroDivisionError: at a rate of 0\.003"):
        runner.sweep(path, "hydra.sweep.dir=out")
    summary = summary_in(tmp_path / "out")
    assert (summary["status"], len(summary["trials"])) == ("failed", 5)


def test_the_timeout_ends_a_trial_that_hangs(tmp_path):
    path = write_sweep(tmp_path, overrides=[TARGET, "algo.fault=hang"], timeout=2)
    with pytest.raises(TrainingError, match="no trial finished in time"):
        runner.sweep(path)


def test_a_trial_below_the_threshold_ends_early_and_cannot_win(tmp_path, monkeypatch):
    monkeypatch.setattr(
        pruning, "thresholds", lambda trials, _: Thresholds([9] * (len(trials) - 1))
    )
    result = runner.sweep(write_sweep(tmp_path, trials=2), "total_steps=20480")
    assert [trial["state"] for trial in result.summary["trials"]] == ["finished", "pruned"]
    assert json.loads((result.sweep_dir / "trials/0001/summary.json").read_text())["steps"] == 8192
    assert result.summary["best"] == 0


def test_a_killed_sweep_leaves_no_worker_and_its_resume_loses_no_trial_and_repeats_none(tmp_path):
    start_log, folder = tmp_path / "start_log", tmp_path / "out"
    words = [TARGET, f"algo.start_log='{start_log}'", "algo.stall_after=3"]
    path = write_sweep(tmp_path, overrides=words, trials=5)

    with started(tmp_path, [f"sweep={path}", "hydra.sweep.dir=out"]) as command:
        command.wait_for(
            lambda: len(entries(start_log)) == 3 and len(summary_in(folder)["trials"]) == 3
        )
        with pytest.raises(InputError, match="in use"):
            runner.resume_sweep(folder, allow_import=True)
        (worker,) = {
            psutil.Process(int(pid)) for pid, _ in entries(start_log)
        }  # it has stayed warm
    assert not psutil.wait_procs([worker], timeout=60)[1]
    before = summary_in(folder)["trials"]

    with pytest.raises(InputError, match="allow_import"):
        runner.resume_sweep(folder)
    write_sweep(tmp_path, {"algo.clip": RATE["algo.learning_rate"]})
    summary = runner.resume_sweep(folder, allow_import=True).summary
    assert "has changed" in summary["notices"][0]
    assert summary["trials"][:2] == before[:2]
    assert [trial["state"] for trial in summary["trials"]] == ["finished"] * 5
    rates = [trial["params"]["algo.learning_rate"] for trial in summary["trials"]]
    assert [float(rate) for _, rate in entries(start_log)] == [*rates[:3], *rates[2:]]
    assert len(set(rates)) == 5


def test_a_run_that_ended_just_before_a_stop_is_not_trained_again(tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    path = write_sweep(tmp_path, trials=1)
    with monkeypatch.context() as patch:
        patch.setattr("runner.search.study.Study.update", interrupt)
        assert main([f"sweep={path}", "hydra.sweep.dir=out"]) == 130
    assert summary_in(tmp_path / "out")["status"] == "stopped"
    run = (tmp_path / "out/trials/0000/summary.json").read_text()
    words = shlex.split(capsys.readouterr().err.partition("python -m runner ")[2].splitlines()[0])
    assert main(words) == 0
    assert summary_in(tmp_path / "out")["trials"][0]["seconds"] == json.loads(run)["train_seconds"]


def test_a_sweep_of_format_1_resumes_in_the_live_view(saved, capsys):
    before = summary_in(saved)["trials"]
    assert main(["resume", str(saved), "sweep.trials=5", "log.console=live"]) == 0
    trials = summary_in(saved)["trials"]
    assert [trial["params"] for trial in trials[:3]] == [trial["params"] for trial in before]
    assert [trial["seconds"] for trial in trials[:2]] == [trial["seconds"] for trial in before[:2]]
    shown = " ".join(capsys.readouterr().out.split())
    assert "5 of 5 trials: 5 finished 0 pruned 0 failed 0 running" in shown
    assert "finalists on fresh seeds: 2 of 2" in shown


@pytest.mark.parametrize("word", ["algo.gamma=0.5", "sweep.objective=front", "sweep.space.a=1"])
def test_a_resume_refuses_to_change_what_is_searched(saved, word):
    with pytest.raises(InputError, match="start a new sweep"):
        runner.resume_sweep(saved, word)


def test_a_resume_refuses_a_space_that_has_been_edited(saved):
    path = saved / "definition.json"
    path.write_text(path.read_text().replace('"high": 0.01', '"high": 0.02', 1))
    with pytest.raises(InputError, match=r"learning_rate\.high=0\.01 and not 0\.02"):
        runner.resume_sweep(saved)


def test_trials_share_a_wandb_group_and_each_has_a_name(saved, monkeypatch):
    orders = []

    def send(_, slot, order):
        orders.append(order.tree["wandb"])
        raise KeyboardInterrupt

    monkeypatch.setattr("runner.launch.workers.LocalWorkers.send", send)
    for words in (["wandb=offline"], ["wandb.group=mine"]):
        with pytest.raises(KeyboardInterrupt):
            runner.resume_sweep(saved, *words)
    assert [order["group"] for order in orders] == [f"tiny {saved.parent.name}/saved", "mine"]
    assert (orders[0]["mode"], orders[0]["name"]) == ("offline", "tiny trial 2")
