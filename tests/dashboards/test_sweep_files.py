"""The files for `wandb sweep`, with the arguments that W&B's own agent makes of them."""

import json
from pathlib import Path

import pytest
import yaml

from runner.cli.main import main

FILES = sorted((Path(__file__).parents[2] / "sweeps/wandb").glob("*.yaml"))


def agents_words(sweep, drawn):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    given = create_sweep_command_args({"args": {k: {"value": v} for k, v in drawn.items()}})
    *words, macro = sweep["command"][sweep["command"].index("runner") + 1 :]
    return [*words, *given[macro.strip("${}")]]


@pytest.mark.parametrize("end", ["min", "max"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_both_ends_of_each_range_are_taken(path, end, capsys):
    sweep = yaml.safe_load(path.read_text())
    drawn = {
        key: float(space[end]) if end in space else {"min": min, "max": max}[end](space["values"])
        for key, space in sweep["parameters"].items()
    }
    assert main(["--cfg", "job", *agents_words(sweep, drawn)]) == 0
    config = yaml.safe_load(capsys.readouterr().out)
    assert config["algo"]["learning_rate"] == drawn["algo.learning_rate"]
    assert repr(config["policy"]["hidden_size"]) == str(int(drawn["policy.hidden_size"]))


def test_an_agents_run_is_the_one_that_the_sweep_named(tmp_path, service, monkeypatch):
    sweep = yaml.safe_load(FILES[-1].read_text())
    given = {"SWEEP_ID": "s1", "RUN_ID": "r1", "PROJECT": "theirs", "ENTITY": "lab"}
    for name, value in given.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    words = agents_words(sweep, {"policy.hidden_size": 17.83, "total_steps": 1.5})
    assert main([*words, "device=cpu", "threads=1", f"hydra.run.dir={tmp_path / 'run'}"]) == 0
    run = service.runs["r1"]
    assert [run.fields[key] for key in ("sweep", "project", "entity")] == ["s1", "theirs", "lab"]
    assert run.config["policy"]["hidden_size"] == 17
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert run.summary[sweep["metric"]["name"]] == summary["eval_return"]

    import wandb

    wandb.teardown()
    for name in given:
        monkeypatch.delenv(f"WANDB_{name}")
    assert main(["upload", str(tmp_path / "run")]) == 0
    assert (list(service.runs), run.fields["project"]) == (["r1"], "theirs")
