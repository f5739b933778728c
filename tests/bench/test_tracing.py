import pytest


@pytest.mark.slow
def test_tracing_reports_each_runs_backend_and_seconds(bench, monkeypatch):
    for runs in ("suite.NETWORKS", "own.CASES", "suite.OFF_POLICY"):
        monkeypatch.setattr(f"runner.bench.{runs}", {})
    result, text = bench("tracing")
    (row,) = result["tracing"]
    assert (row["run"], row["backend"]) == ("default", "fused")
    assert row["trace_seconds"] == row["median_trace_seconds"]
    assert f"{row['trace_seconds']:.3f}" in text
