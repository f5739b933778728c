"""That the figures follow from each other. How large they are is for `bench` itself to say."""

import json

import pytest

from runner.cli.main import main


@pytest.mark.slow
def test_bench_reports_every_section_in_tables_and_json(tmp_path, capsys):
    path = tmp_path / "bench.json"
    options = ["--threads", "1,2", "--repeats", "1", "--seeds", "2", "--json", str(path)]
    words = ["bench", "env=probe", "env.solved_at=0.9", "total_steps=40960", *options]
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
    solve = result["solve"]
    assert solve["median_scaled_seconds"] == pytest.approx(
        solve["median_seconds"] * peaks[2] / 185e9
    )
    assert [row["threads"] for row in result["env"]] == [1, 2]
    assert [row["steps"] for row in result["memory"]] == [40960, 409600]
    assert f"{row['share_of_peak']:.1%}" in text
    assert "2 of 2 seeds reach 0.9" in text

    assert main(words) == 2
    assert json.loads(path.read_text()) == result
