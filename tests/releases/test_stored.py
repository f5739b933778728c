"""What users stored with release b8868d1 still opens, and gives that release's answers."""

import csv
import re
from functools import cache
from pathlib import Path

import numpy as np
import optuna
import pytest
import safetensors.numpy
import safetensors.torch
import torch
import yaml

import runner
from runner.algos.dqn import DQN
from runner.algos.ppo import PPO
from runner.algos.sac import SAC
from runner.cli.main import main
from tests.agents.formats.running import run_export
from tests.releases.material import STORED, copied, read_json
from tests.storage.folders import checkpoints, records, summary_of

RUNS = sorted(path.name for path in (STORED / "runs").iterdir())
STOPPED = [name for name in RUNS if name.endswith("_stopped")]
GREEDY = "eval.greedy=true", "eval.episodes=256"
each_run = pytest.mark.parametrize("name", RUNS)


@cache
def answers(name):
    """`score` is the mean and deviation under `GREEDY`; the rest are `[time, env, ...]`."""
    stored = safetensors.numpy.load_file(STORED / "answers.safetensors")
    return {key.split(".")[1]: array for key, array in stored.items() if key.startswith(f"{name}.")}


def copy_of_run(name):
    return copied(f"runs/{name}", name)


def allowed(name):
    return {"allow_import": name.startswith("own_policy")}


def missing(stored, live):
    """Names the stored float tensors that hold a number which no live tensor holds."""
    numbers = torch.cat([torch.zeros(1), *(each.detach().flatten().float() for each in live)])
    floats = {name: each.float() for name, each in stored.items() if each.is_floating_point()}
    return [name for name, each in floats.items() if not torch.isin(each, numbers).all()]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def assert_acts_as_in_the_release(agent, name):
    expected, state = answers(name), None
    for time, observations in enumerate(expected["observations"]):
        mask = expected["masks"][time] if "masks" in expected else None
        assert_close(agent.act(observations, greedy=True, mask=mask), expected["actions"][time])
        with torch.no_grad():
            outputs, values, state = agent.policy(torch.tensor(observations).flatten(1), state)
        assert_close(outputs, expected["outputs"][time])
        assert_close(values, expected["values"][time])


@each_run
def test_a_run_loads_and_computes_what_the_release_did(name):
    assert_acts_as_in_the_release(runner.load(STORED / "runs" / name, **allowed(name)), name)


@each_run
def test_the_best_policy_loads_with_every_stored_number(name):
    best = STORED / "runs" / name / "checkpoints" / "best.safetensors"
    policy = runner.load(best, **allowed(name)).policy
    assert missing(safetensors.torch.load_file(best), policy.state_dict().values()) == []


@each_run
def test_a_run_scores_as_in_the_release(name):
    score = runner.evaluate(copy_of_run(name), *GREEDY, "device=cpu", "threads=1", **allowed(name))
    mean, deviation = answers(name)["score"]
    # Another release may draw other episodes.
    assert score.mean == pytest.approx(mean, abs=0.02 + 5 * deviation * (2 / 256) ** 0.5)


@pytest.fixture
def first_state(monkeypatch):
    """Collects the algorithm's tensors as they are before its first update."""
    tensors = []
    for kind in (PPO, DQN, SAC):

        def update(self, index, progress, update=kind.update):
            if not tensors:
                tensors.extend(each.clone() for each in self.state().values())
            update(self, index, progress)

        monkeypatch.setattr(kind, "update", update)
    return tensors


@each_run
def test_a_run_resumes_with_all_that_its_checkpoint_holds(name, first_state):
    run = copy_of_run(name)
    before, logged = summary_of(run), records(run)
    stored = safetensors.torch.load_file(checkpoints(run)[-1])
    longer = [] if name in STOPPED else ["total_steps=4608"]

    result = runner.resume(run, *longer, *GREEDY, **allowed(name))

    ended = result.summary
    assert (ended["status"], ended["steps"]) == ("finished", 4608 if longer else 4096)
    assert records(run)[: len(logged)] == logged
    assert records(run)[len(logged)]["step"] > before["steps"]
    assert {key for key in logged[-1] if not key.startswith("seconds_")} <= set(records(run)[-1])
    assert read_json(run / "provenance" / "launch_001.summary.json") == before

    # The optimisers, targets, critics and replay buffer came back.
    algorithms = {key: each for key, each in stored.items() if key.startswith("rank0.algo.")}
    assert algorithms and missing(algorithms, first_state) == []
    # The policy has trained further.
    weights = {key: each for key, each in stored.items() if key.startswith("policy.network.")}
    assert missing(weights, runner.load(run, **allowed(name)).policy.state_dict().values())
    if name in STOPPED:  # on the probe, where the best return is 1
        assert result.eval_return > answers(name)["score"][0] - 0.25


@pytest.mark.parametrize(
    ("name", "file"),
    [
        *((name, "policy.c") for name in STOPPED if not allowed(name)["allow_import"]),
        ("own_policy_finished", "policy.pt2"),
    ],
)
def test_an_export_takes_the_actions_that_the_release_did(name, file):
    export = run_export(runner.export(copy_of_run(name), out=file, **allowed(name)).absolute())
    expected = answers(name)
    state = np.zeros((expected["actions"].shape[1], export.state_size), np.float32)
    for time, actions in enumerate(expected["actions"]):
        inputs = {key: expected[key][time] for key in ("observations", "masks") if key in expected}
        assert_close(export(inputs, state).reshape(actions.shape), actions)


def test_a_saved_config_and_policy_start_a_new_run():
    run = copy_of_run("ppo_lstm_stopped")
    still = "algo.learning_rate=0", "total_steps=128", "hydra.run.dir=new"
    result = runner.train(f"config={run}", f"init_from={run}", *still)
    assert_acts_as_in_the_release(runner.load(result), "ppo_lstm_stopped")


def test_a_report_has_every_run_and_trial_with_its_result():
    copied("", "all")
    assert main(["report", "all", "-o", "report.json"]) == 0
    report = read_json(Path("report.json"))
    assert report["notes"] == []
    rows = {Path(row["name"]).name: row for row in report["runs"]}
    for name in RUNS:
        summary, row = summary_of(STORED / "runs" / name), rows[name]
        assert (row["status"], row["steps"]) == (summary["status"], summary["steps"])
        assert row["score"] == pytest.approx(summary["eval_return"])
    stored = read_json(STORED / "sweep" / "sweep.json")
    (sweep,) = report["sweeps"]
    assert (sweep["best"], scores(sweep)) == (stored["best"], scores(stored))

    assert main(["report", "all", "-o", "report.csv"]) == 0
    with Path("report.csv").open(encoding="utf-8") as file:
        assert len(list(csv.DictReader(file))) == len(RUNS) + len(stored["trials"])
    assert main(["report", "all/runs/sac_stopped", "-o", "report.html"]) == 0
    assert "sac_stopped" in Path("report.html").read_text("utf-8")


def scores(sweep):
    return [(trial["params"], trial["score"]) for trial in sweep["trials"]]


@pytest.mark.slow
def test_a_finished_sweep_resumes_with_its_trials_and_its_study():
    folder = copied("sweep", "sweep")
    before = read_json(folder / "sweep.json")
    found = runner.resume_sweep(folder, "sweep.trials=3")
    assert found.summary["status"] == "finished"
    assert scores(found.summary)[:2] == scores(before)
    assert [trial["state"] for trial in found.summary["trials"]] == ["finished"] * 3
    study = optuna.load_study(study_name="tiny", storage=f"sqlite:///{folder}/study.db")
    assert [trial.values[0] for trial in study.trials] == [s for _, s in scores(found.summary)]


def test_the_winner_of_a_sweep_trains_with_its_parameters():
    folder = copied("sweep", "sweep")
    stored = read_json(folder / "sweep.json")
    result = runner.train(f"config={folder / 'best.yaml'}", "hydra.run.dir=winner")
    algo = yaml.safe_load((result.run_dir / "config.yaml").read_text())["algo"]
    assert algo["learning_rate"] == stored["trials"][stored["best"]]["params"]["algo.learning_rate"]


def test_the_stored_files_name_no_folder_of_a_machine():
    files = [path for path in STORED.rglob("*") if path.is_file()]
    assert [f for f in files if re.search(rb"/(tmp|home|root|Users|work)\b", f.read_bytes())] == []
