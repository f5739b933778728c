import json

import pytest

from runner.cli.main import main


def test_the_workspace_has_its_sections_and_plots_only_what_runs_log(train, service, capsys):
    pytest.importorskip("wandb_workspaces")
    assert main(["workspace", "wandb.project=pong", "--keys", "algo.clip"]) == 0
    (view,) = service.views
    assert (view["entityName"], view["projectName"]) == ("team", "pong")
    assert "/team/pong?nw=" in capsys.readouterr().out
    sections = json.loads(view["spec"])["section"]["panelBankConfig"]["sections"]
    assert [section["name"] for section in sections] == ["Return", "Losses", "Speed", "Sweep"]
    assert "config:algo.value.clip" in json.dumps(sections[-1])

    words = ("total_steps=6000", "threads=1", "eval.interval=6000", "eval.episodes=2")
    folders = [train(*words, f"algo={algo}").run_dir for algo in ("ppo", "dqn")]
    lines = [line for f in folders for line in (f / "metrics.jsonl").read_text().splitlines()]
    panels = [panel["config"] for section in sections for panel in section["panels"]]
    plotted = {name for panel in panels for name in panel.get("metrics", [])}
    assert {"episode_return", "loss", "steps_per_second"} < plotted
    assert plotted <= {name for line in lines for name in json.loads(line)}


def test_without_the_extra_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setattr("runner.dashboards.workspace.find_spec", lambda name: None)
    assert main(["workspace"]) == 2
    assert "pip install wandb-workspaces" in capsys.readouterr().err
