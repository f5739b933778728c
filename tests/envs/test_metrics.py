"""The numbers that an env reports become `episode_KEY`, and can steer a run."""

import json
import re

import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import runner
from runner.cli.main import main
from tests.envs.class_envs import Lock
from tests.envs.reporting import Dice, Pair, Reports
from tests.storage.folders import records

SMALL = ("env.num_envs=3", "env.workers=0", "total_steps=96", "algo.horizon=16", "eval.episodes=5")
REDUCTIONS = "env.reductions={total:sum,average:mean,most:max,least:min,bump:sum}"
EXPECTED = {
    "last": 2,
    "total": 8,
    "average": 8 / 3,
    "most": 5,
    "least": 1,
    "won": 1,
    "level": 7,
    "early": 9,
    "bump": 1,
    "arm_reach": 0.5,
    "info_length": 4,
    "boxed": 3,
}


def vector(mode):
    return lambda num_envs: SyncVectorEnv([Reports] * num_envs, autoreset_mode=mode)


def own(record, prefix):
    found = {k.removeprefix(prefix): v for k, v in record.items() if k.startswith(prefix)}
    return {name: value for name, value in found.items() if name not in ("return", "length")}


@pytest.mark.parametrize("factory", [Reports, lambda: Pair(Reports()), *map(vector, AutoresetMode)])
def test_each_number_in_the_info_is_logged_and_evaluated(train, factory):
    result = train(*SMALL, REDUCTIONS, "eval.interval=1", env=factory)
    assert result.summary["eval"]["metrics"] == pytest.approx(EXPECTED)
    for record in records(result.run_dir):
        assert own(record, "episode_") == own(record, "eval_") == pytest.approx(EXPECTED)
        assert record["episode_length"] == 3


def test_an_evaluations_metrics_are_those_of_its_scored_episodes(train):
    words = (*SMALL, "eval.episodes=37", "env.reductions={pips:sum,cost:sum}")
    alone, shared = (train(*words, f"env.workers={n}", env=Dice) for n in (0, 2))
    score = alone.summary["eval"]
    assert score == shared.summary["eval"] and score["metrics"]["six"] == 1
    paid = score["metrics"]["pips"] + score["mean_length"] - score["metrics"]["cost"]
    assert paid == pytest.approx(score["mean"])
    assert [own(r, "episode_") for r in records(alone.run_dir)] == [
        own(r, "episode_") for r in records(shared.run_dir)
    ]


def test_so_are_those_of_a_native_env(train, backend):
    words = ("total_steps=1", "env.num_envs=8", "eval.episodes=300", f"backend={backend}")
    score = train(*words, "env.length=2", env=Lock).summary["eval"]
    assert score["metrics"]["opened"] == pytest.approx(score["mean"]) and 0 < score["mean"] < 0.2
    score = train(*words, "env=g2048", "env.max_steps=3").summary["eval"]
    assert 2 < score["metrics"]["highest_tile"] <= 16


def test_envpool_reports_its_own_numbers_and_not_its_bookkeeping(train):
    pytest.importorskip("envpool")
    words = ("env=envpool", "env.id=HalfCheetah-v4", "env.max_steps=5", *SMALL[2:])
    result = train(*words, "env.num_envs=3", "env.reductions={reward_run:sum,reward_ctrl:sum}")
    record = records(result.run_dir)[-1]
    assert {*own(record, "episode_")} == {"reward_run", "reward_ctrl", "x_position", "x_velocity"}
    parts = record["episode_reward_run"] + record["episode_reward_ctrl"]
    assert parts == pytest.approx(record["episode_return"], abs=1e-4)


def test_a_metric_picks_the_best_checkpoint_and_stops_the_run(train):
    words = ("env.num_envs=8", "env.workers=0", "algo.horizon=16", "eval.episodes=0")
    more = ("env.reductions.cost=mean", "log.interval=1", "algo.learning_rate=0.01")
    result = train(*words, *more, "score=-cost", "stop.at_score=0.2", env=Dice)
    costs = [record["episode_cost"] for record in records(result.run_dir)]
    assert result.summary["ended_by"] == "score" and min(costs[:-1]) > 0.2 >= costs[-1]
    best = {"step": result.summary["steps"], "return": costs[-1], "by": "-episode_cost"}
    assert result.summary["best"] == best
    assert runner.resume(result, env=Dice).summary == result.summary
    longest = train(*words, *more, "score=cost", f"total_steps={best['step']}", env=Dice)
    assert longest.summary["best"]["return"] == max(
        record["episode_cost"] for record in records(longest.run_dir)
    )


def test_a_misspelt_metric_is_refused_or_announced(train):
    with pytest.raises(runner.RunnerError, match="Did you mean 'opened'"):
        train("score=opend", env=Lock)
    notes = train(*SMALL, "score=pip", "env.reductions.coast=sum", env=Dice).summary["notices"]
    assert any("no episode_pip so far" in note and "episode_pips" in note for note in notes)
    assert any("env.reductions names 'coast'" in note for note in notes)


@pytest.mark.slow
def test_a_sweep_optimises_the_score(tmp_path):
    (tmp_path / "short.yaml").write_text(
        "space:\n  env.max_steps: {distribution: choice, choices: [2, 40]}\n"
    )
    words = ("env=g2048", "total_steps=1", "env.num_envs=8", "eval.episodes=8", "device=cpu")
    settings = ("sweep.trials=5", "sweep.finalists=0", "sweep.workers=1", "sweep.sampler=random")
    folder = tmp_path / "sweep"
    runner.sweep(
        tmp_path / "short.yaml",
        *words,
        *settings,
        "score=-highest_tile",
        f"hydra.sweep.dir={folder}",
    )
    trials = json.loads((folder / "sweep.json").read_text())["trials"]
    for trial in trials:
        summary = json.loads((folder / trial["folder"] / "summary.json").read_text())
        assert trial["score"] == -summary["eval"]["metrics"]["highest_tile"]
    assert max(trials, key=lambda trial: trial["score"])["params"] == {"env.max_steps": 2}


@pytest.mark.slow
def test_a_multirun_and_its_report_rank_by_the_score(tmp_path, capsys):
    words = ("env=g2048", "total_steps=1", "env.num_envs=8", "eval.episodes=8", "device=cpu")
    grid = ("env.max_steps=40,2", "score=-highest_tile", f"hydra.sweep.dir={tmp_path}")
    assert main(["-m", *words, *grid]) == 0
    assert re.search(r"highest_tile.*\n +1 .*max_steps=2\n +2 .*=40", capsys.readouterr().out)
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "a.json")]) == 0
    (comparison,) = json.loads((tmp_path / "a.json").read_text())["comparisons"]
    assert (comparison["metric"], comparison["better"]) == ("eval_highest_tile", "lower")
