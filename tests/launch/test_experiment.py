import json

import pytest
import yaml

from runner.cli.main import main
from tests.launch.traps import summary, with_traps

MINE = """
from runner.algos.ppo import PPO


class Mine(PPO):
    def update(self, *arguments):
        import tuning

        super().update(*arguments)
"""
SHARED = "overrides: [device=cpu, threads=1, eval.episodes=4, log.console=quiet, log.curve=false]\n"
SHORT = "envs: {Probe: [env=probe, total_steps=1]}\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.setattr("runner.analysis.experiment.write_experiment_report", lambda *_: [])
    yield from with_traps(tmp_path, monkeypatch)


@pytest.fixture
def run(tmp_path):
    """Runs the file. Returns each listed run by its arm and seed, with its folder as a path."""

    def run(text, status=0):
        (tmp_path / "trial.yaml").write_text(text + SHARED)
        assert main(["experiment", "trial.yaml"]) == status
        listing = json.loads((folder / "experiment.json").read_text())
        return {
            (r["arm"], r["seed"]): r | {"folder": folder / r["folder"]} for r in listing["runs"]
        }

    folder = tmp_path / "outputs/trial"
    return run


def stamps(runs):
    return {key: (run["folder"] / "summary.json").stat().st_mtime_ns for key, run in runs.items()}


def trained_again(before, runs):
    return {key for key, stamp in stamps(runs).items() if stamp not in before.values()}


def test_only_new_runs_and_those_whose_config_or_code_has_changed_are_trained(
    tmp_path, run, capsys
):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "tuning.py").write_text("RATE = 1\n")
    mine = "  mine/1: algo._target_=mine.Mine\n"
    before = stamps(run(f"arms:\n  base:\n{SHORT}seeds: 1\n"))
    runs = run(f"arms:\n  renamed:\n{mine}{SHORT}seeds: 2\n")
    assert trained_again(before, runs) == {("renamed", 2), ("mine/1", 1), ("mine/1", 2)}

    before = stamps(runs)
    (tmp_path / "tuning.py").write_text("RATE = 2\n")
    runs = run(f"arms:\n  renamed:\n{mine}{SHORT}seeds: 1\n")
    assert trained_again(before, runs) == {("mine/1", 1)}
    assert "2 runs with a config or code that the experiment no longer" in capsys.readouterr().err
    assert len([*tmp_path.glob("outputs/trial/.outdated/*/*/*/summary.json")]) == 2

    (tmp_path / "tuning.py").write_text("RATE = 1\n")  # the first runs are right again
    runs = run(f"arms:\n  renamed: {{algo: {{gamma: 0.5}}}}\n{mine}{SHORT}seeds: 1\n")
    assert trained_again(before, runs) == {("renamed", 1)}

    assert main(["resume", str(runs["renamed", 1]["folder"]), "total_steps=20000"]) == 0
    runs = run(f"arms:\n  renamed: [algo.gamma=0.5]\n{SHORT}seeds: 1\n")
    assert "was resumed with total_steps=20000" in capsys.readouterr().err
    assert summary(runs["renamed", 1]["folder"])["steps"] < 20000


def test_arms_get_the_baselines_budget_unless_they_set_one_and_a_crash_is_listed(tmp_path, run):
    arms = """
arms:
  1e-3: total_steps=3
  no: [algo=dqn]
  longer: {total_steps: 5}
  dying: algo._target_=traps.Trapped algo.trap=die
envs: probe
seeds: [7]
"""
    runs = run(arms, status=1)
    saved = {
        arm: yaml.safe_load((r["folder"] / "config.yaml").read_text())
        for (arm, _), r in runs.items()
    }
    budgets = {arm: (tree["total_steps"], tree["seed"]) for arm, tree in saved.items()}
    assert budgets == {"1e-3": (3, 7), "no": (3, 7), "longer": (5, 7), "dying": (3, 7)}
    assert [bool(run["error"]) for run in runs.values()] == [False, False, False, True]

    (tmp_path / "disarmed").touch()
    source = (tmp_path / "traps.py").read_text()
    (tmp_path / "traps.py").write_text(f"{source}EDITED = True\n")
    assert main(["resume", "outputs/trial", "--allow-import"]) == 2
    (tmp_path / "traps.py").write_text(source)
    assert main(["resume", "outputs/trial", "--allow-import"]) == 0
    listing = json.loads((tmp_path / "outputs/trial/experiment.json").read_text())
    assert [run["error"] for run in listing["runs"]] == [None] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": "3"}, "line 4: unknown key 'seed'. Did you mean 'seeds'?"),
        ({"arms": ""}, "names no arms"),
        ({"arms": "[algo=dqn]"}, "line 1: each of the arms needs a label"),
        ({"arms": "[{name: a, overrides: []}]"}, "line 1: each of the arms needs a label"),
        ({"envs": "[CartPol-v1]"}, "Did you mean 'CartPole-v1'?"),
        ({"arms": "{a: [seed=2]}"}, "line 1: seed cannot be set here"),
        ({"arms": "{a: [env=pong]}"}, "Name the envs below `envs`"),
        ({"arms": "{a: 'algo.gamma=0.8,0.9'}"}, "Make each an arm"),
        ({"arms": "{a: [], b: [algo.gama=1]}"}, "b on probe: unknown key 'algo.gama'"),
        ({"envs": "[probe, probe]"}, "line 2: each of the envs needs a label of its own"),
        ({"envs": "[prob]"}, "Did you mean 'probe'?"),
        ({"seeds": "[1, 2, 1]"}, "line 3: the seed 1 is listed twice"),
        ({"seeds": "0"}, "seeds must be a count"),
        ({"seeds": "100000", "envs": "[probe, pong]"}, "more than 100,000 jobs"),
        ({"report": "{scor: x}"}, "line 4: unknown key of report 'scor'"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_written(tmp_path, capsys, change, message):
    keys = {"arms": "{a: []}", "envs": "[probe]", "seeds": "2"} | change
    (tmp_path / "bad.yaml").write_text("".join(f"{key}: {text}\n" for key, text in keys.items()))
    assert main(["experiment", "bad.yaml"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "outputs").exists()
