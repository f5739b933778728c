"""Builds tiny sweeps, and trial records without training."""

import json

import yaml

import runner
from runner.search.sampling import Sampler
from runner.search.trials import Outcome, Trial
from tests.search.faulty import TARGET

FAULTS = ["raise", "nan", "hang", "kill", "none"]
TINY = ["env=probe", "device=cpu", "total_steps=2048", "eval.episodes=32", "log.console=quiet"]
RATE = {"algo.learning_rate": {"distribution": "log", "low": 1e-4, "high": 1e-2}}


def write_sweep(folder, space=RATE, overrides=(), **settings):
    own = {"overrides": [*TINY, *overrides], "trials": 3, "finalists": 0, "workers": 1}
    path = folder / "tiny.yaml"
    path.write_text(yaml.safe_dump(own | settings | {"space": space}, sort_keys=False))
    return path


def summary_in(folder):
    return json.loads((folder / "sweep.json").read_text())


def finished(number, score, seconds=1.0, curve=(), **fields):
    outcome = Outcome("finished", None, score, seconds, list(curve))
    return Trial(number, {}, fields.pop("seed", number), 0, outcome=outcome, **fields)


def failed(number, **fields):
    return Trial(number, {}, number, 0, outcome=Outcome("failed", "no"), **fields)


def check_faults(tmp_path, monkeypatch, *words):
    """Runs a trial for each fault, and then a healthy one."""
    monkeypatch.setattr(
        Sampler, "propose", lambda _, trials: {"algo.fault": json.dumps(FAULTS[len(trials) - 1])}
    )
    space = {"algo.fault": {"distribution": "choice", "choices": FAULTS}}
    result = runner.sweep(write_sweep(tmp_path, space, [TARGET], trials=6, trial_timeout=4), *words)
    trials = result.summary["trials"]
    assert [trial["state"] for trial in trials] == ["finished", *["failed"] * 4, "finished"]
    assert trials[1]["reason"] == "ZeroDivisionError: at a rate of 0.003"
    assert "faulty.py" in (result.sweep_dir / trials[1]["folder"] / "traceback.txt").read_text()
    assert "diverged" in trials[2]["reason"]
    assert trials[3]["reason"] == "it ran past sweep.trial_timeout=4"
    return trials[4]["reason"]
