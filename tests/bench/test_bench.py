"""Checks that the figures are consistent with each other, whatever their size."""

import json
import re
import sys
from contextlib import suppress
from dataclasses import replace

import pytest

from runner.bench import suite
from runner.bench.matrix import shipped_recipes
from runner.bench.measure import run_here
from runner.bench.peers import races
from runner.bench.peers.stopwatch import Stopwatch
from runner.cli.main import main
from runner.config.groups import group_options


def seconds_in_this_process(*words, status=0):
    with suppress(SystemExit):  # --help
        assert words[0] == "-c" or main(words[2:]) == status
    return 2.0


@pytest.mark.slow
def test_bench_reports_the_built_in_runs_in_tables_and_json(tmp_path, capsys, monkeypatch):
    tiny = "env=probe policy=lstm policy.hidden_size=4 total_steps=1"
    monkeypatch.setattr("runner.bench.suite.NETWORKS", {"tiny": tiny})
    monkeypatch.setattr("runner.bench.suite.GRADIENT_RUNS", {4: "env=probe policy.hidden_size=4"})
    monkeypatch.setattr("runner.bench.suite.SCALING", {"tiny": tiny})
    # The tracing test starts a real process.
    monkeypatch.setattr(
        suite, "run_command", lambda words: run_here(words) | {"command_seconds": 9}
    )
    monkeypatch.setattr(suite, "python_seconds", seconds_in_this_process)
    path = tmp_path / "bench.json"
    options = ["--threads", "1,2", "--repeats", "1", "--seeds", "2", "--json", str(path)]
    options += ["--only", "env,speed,networks,fit,scaling,solve,memory,start,long"]
    words = ["bench", "env=probe", "env.solved_at=0.7", "total_steps=40960", *options]
    assert main(words) == 0
    result, text = json.loads(path.read_text()), capsys.readouterr().out

    peaks = {row["threads"]: row["operations_per_second"] for row in result["peak"]}
    rows = {(row["backend"], row["threads"]): row for row in result["speed"]}
    assert set(rows) == {("fused", 1), ("fused", 2), ("torch", 1), ("torch", 2)}
    row, rate = rows["fused", 2], rows["fused", 2]["steps_per_second"]
    forward = 3 * 32 + 32 * 32 + 32 * 3
    assert row["share_of_peak"] == pytest.approx(rate * 2 * (4 * forward - 3 * 32) / peaks[2])
    assert row["over_torch"] == pytest.approx(rate / rows["torch", 2]["steps_per_second"])
    assert row["over_one_thread"] == pytest.approx(rate / rows["fused", 1]["steps_per_second"])
    assert sum(row["seconds_by_step"].values()) == pytest.approx(40960 / rate)
    fused, plain = result["networks"]
    assert fused["over_torch"] == pytest.approx(
        fused["steps_per_second"] / plain["steps_per_second"]
    )
    forward = 3 * 4 + 2 * 4 * 16 + 4 * 3
    operations = fused["steps_per_second"] * 2 * (4 * forward - 3 * 4)
    assert fused["share_of_peak"] == pytest.approx(operations / peaks[2])
    (fit,), forward = result["fit"], 3 * 4 + 4 * 4 + 4 * 3
    operations = fit["samples_per_second"] * 2 * (3 * forward - 3 * 4)
    assert fit["share_of_peak"] == pytest.approx(operations / peaks[2])
    (scaling,) = result["scaling"]
    serial = scaling["serial_share"]
    assert scaling["over_one_thread"] == pytest.approx(1 / (serial + (1 - serial) / 2))
    solve = result["solve"]
    assert solve["median_scaled_seconds"] == pytest.approx(
        solve["median_seconds"] * peaks[2] / 185e9
    )
    assert [row["threads"] for row in result["env"]] == [1, 2]
    assert [row["steps"] for row in result["memory"]] == [40960, 409600]
    assert (result["long"]["steps"], result["long"]["checkpoints"]) == (40960, 1)
    assert f"{result['start']['training'] / result['start']['torch']:.2f}x" in text
    assert f"{row['share_of_peak']:.1%}" in text
    assert "2 of 2 seeds reach 0.7" in text

    assert main(words) == 2
    assert json.loads(path.read_text()) == result


@pytest.mark.slow
def test_the_matrix_scores_an_env_beside_a_random_policy(tmp_path, capsys):
    path = tmp_path / "matrix.json"
    options = ["--only", "cartpole/ppo,breakout/ppo", "--seeds", "1", "--json", str(path)]
    assert main(["bench", "matrix", "total_steps=1", "threads=1", "eval.episodes=8", *options]) == 0
    breakout, cartpole = json.loads(path.read_text())["matrix"]
    assert cartpole["scored_in"] == "CartPole-v1"
    assert cartpole["random_score"] == pytest.approx(22, abs=3)
    assert breakout["random_score"] == pytest.approx(0.8, abs=0.3)
    assert breakout["solved"] == 0
    assert "(missed)" in capsys.readouterr().out


def test_peers_that_are_not_installed_are_named(tmp_path, capsys, monkeypatch):
    for module in ("envpool", "stable_baselines3", "rltools", "cpprb"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr("runner.bench.peers.replay.CAPACITIES", [1000])
    monkeypatch.setattr("runner.bench.peers.replay._WIDE_ROWS", 1000)
    assert main(["bench", "peers", "--json", str(tmp_path / "peers.json")]) == 0
    said = capsys.readouterr().err
    assert "pip install envpool" in said
    assert "pip install stable-baselines3" in said
    assert "pip install rltools" in said
    assert "pip install cpprb" in said
    sizes = json.loads((tmp_path / "peers.json").read_text())["storage"]
    assert [row["observation_bytes"] for row in sizes] == [2 * 1000 * 512 * n for n in (4, 2, 1)]


def test_the_matrix_has_every_recipe_of_an_env():
    left_out = set(group_options()["recipe"]) - set(shipped_recipes())
    published = {"minatar", "mujoco", "envpool", "pettingzoo"}
    others = {"auto", "none", "probe", "untuned", "legacy"}
    assert {re.split("[/_]", name)[0] for name in left_out} == published | others


def balance(observations):
    return (observations @ [0.1, 0.5, 10, 2] > 0).astype(int)


def test_the_stopwatch_scores_at_each_growth_by_a_tenth_and_does_not_count_that_time():
    stopwatch, looks = Stopwatch("cartpole", 475), []
    for steps in range(100, 1500, 100):
        assert not stopwatch.is_over(lambda observations: 1 - balance(observations), steps, clock=0)
        looks.append(stopwatch.result["steps"])
    assert sorted(set(looks)) == [0, 1000, 1100, 1300]
    assert stopwatch.result["seconds"] < 0
    assert stopwatch.is_over(balance, 1401, last=True)
    assert stopwatch.result["reached"]


@pytest.mark.slow
@pytest.mark.long
def test_a_race_shows_the_median_seed_and_survives_a_library_that_fails(
    tmp_path, capsys, monkeypatch
):
    def theirs(name, task, seeds):
        if name == "rltools":
            raise RuntimeError("no BLAS")
        times = ((3e3, True), (1.0, False), (2e3, True))
        return [{"seconds": s, "steps": 9, "reached": reached} for s, reached in times]

    monkeypatch.setattr(races, "_theirs", theirs)
    monkeypatch.setattr(races, "ZOO", tasks := [("cartpole", "ppo")])
    monkeypatch.setitem(races.LEARNERS, "rltools", replace(races.LEARNERS["rltools"], tasks=tasks))
    monkeypatch.setattr("runner.bench.peers.compare.installed", lambda *_: True)
    path = tmp_path / "peers.json"
    assert main(["bench", "peers", "--only", "races", "--seeds", "1", "--json", str(path)]) == 0
    (row,), said = json.loads(path.read_text())["races"], capsys.readouterr()
    theirs = row["stable_baselines3"]
    assert (theirs["seconds"], theirs["seeds_reached"]) == (3e3, 2)
    assert row["native"]["reached"] and row["gymnasium"]["reached"]
    assert f"{3e3 / row['native']['seconds']:,.0f}x" in said.out
    assert "rltools is left out on cartpole with ppo, since it failed: no BLAS" in said.err


@pytest.mark.slow
@pytest.mark.long
def test_tracing_reports_each_runs_backend_and_seconds(bench, monkeypatch):
    for runs in ("suite.NETWORKS", "user_code_speed.CASES", "suite.OFF_POLICY"):
        monkeypatch.setattr(f"runner.bench.{runs}", {})
    result, text = bench("tracing")
    (row,) = result["tracing"]
    assert (row["run"], row["backend"]) == ("default", "fused")
    assert row["trace_seconds"] == row["median_trace_seconds"]
    assert f"{row['trace_seconds']:.3f}" in text
