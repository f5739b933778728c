"""That the figures follow from each other. How large they are is for `bench` itself to say."""

import json
import sys

import pytest

from runner.cli.main import main


@pytest.mark.slow
def test_bench_reports_every_section_in_tables_and_json(tmp_path, capsys, monkeypatch):
    tiny = "env=probe policy=lstm policy.hidden_size=4 total_steps=1"
    monkeypatch.setattr("runner.bench.suite.NETWORKS", {"tiny": tiny})
    monkeypatch.setattr("runner.bench.machine._TRIES", 1)
    path = tmp_path / "bench.json"
    options = ["--threads", "1,2", "--repeats", "1", "--seeds", "2", "--json", str(path)]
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
    solve = result["solve"]
    assert solve["median_scaled_seconds"] == pytest.approx(
        solve["median_seconds"] * peaks[2] / 185e9
    )
    assert [row["threads"] for row in result["env"]] == [1, 2]
    assert [row["steps"] for row in result["memory"]] == [40960, 409600]
    assert (result["long"]["steps"], result["long"]["checkpoints"]) == (40960, 1)
    assert f"{result['start']['seconds'] / result['start']['torch_seconds']:.2f}x" in text
    assert f"{row['share_of_peak']:.1%}" in text
    assert "2 of 2 seeds reach 0.7" in text

    assert main(words) == 2
    assert json.loads(path.read_text()) == result


@pytest.mark.slow
def test_the_matrix_scores_an_env_beside_a_random_policy(tmp_path, capsys):
    options = [
        "--only",
        "cartpole,breakout",
        "--seeds",
        "1",
        "--json",
        str(tmp_path / "matrix.json"),
    ]
    assert main(["bench", "matrix", "total_steps=1", *options]) == 0
    cartpole, breakout = json.loads((tmp_path / "matrix.json").read_text())["matrix"]
    assert cartpole["scored_in"] == "CartPole-v1"
    assert cartpole["random_score"] == pytest.approx(22, abs=3)
    assert breakout["random_score"] == pytest.approx(0.8, abs=0.3)
    assert breakout["solved"] == 0
    assert "(missed)" in capsys.readouterr().out


def test_peers_that_are_not_installed_are_named(tmp_path, capsys, monkeypatch):
    for module in ("envpool", "stable_baselines3", "cpprb"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr("runner.bench.replay.CAPACITIES", [1000])
    monkeypatch.setattr("runner.bench.replay._WIDE_ROWS", 1000)
    assert main(["bench", "peers", "--json", str(tmp_path / "peers.json")]) == 0
    said = capsys.readouterr().err
    assert "pip install envpool" in said
    assert "pip install stable-baselines3" in said
    assert "pip install cpprb" in said
    sizes = json.loads((tmp_path / "peers.json").read_text())["storage"]
    assert [row["observation_bytes"] for row in sizes] == [2 * 1000 * 512 * n for n in (4, 2, 1)]
