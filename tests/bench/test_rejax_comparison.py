import importlib.util
import sys

import pytest

from runner.bench.rejax_worker import Workload


@pytest.fixture(autouse=True)
def small_workload(monkeypatch):
    workload = Workload(num_envs=4, horizon=8, minibatch_size=16, epochs=2, total_steps=64)
    monkeypatch.setattr("runner.bench.rejax_comparison.WORKLOAD", workload)


def test_the_table_says_that_rejax_is_not_installed(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "rejax", None)
    result, text = bench("rejax")
    assert result["rejax"]["runner"]["steps"] == 64
    assert result["rejax"]["rejax"] is result["rejax"]["over_rejax"] is None
    assert "4 envs, horizon 8, minibatches of 16, 2 epochs" in text
    assert "Rejax is left out, since it is not installed" in text


@pytest.mark.slow
def test_a_rejax_that_fails_loses_none_of_our_figures(bench, tmp_path, monkeypatch):
    for module in ("jax", "rejax"):
        (tmp_path / f"{module}.py").write_text("raise ImportError('no jaxlib')")
    monkeypatch.syspath_prepend(tmp_path)
    result, text = bench("rejax")
    assert result["rejax"]["runner"]["steps"] == 64
    assert "Rejax is left out, since it failed" in text and "no jaxlib" in text


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("rejax"), reason="needs Rejax")
def test_rejax_takes_as_many_steps_in_another_process(bench):
    result = bench("rejax", repeats=2)[0]["rejax"]
    assert result["left_out"] is None
    ours, theirs = result["runner"], result["rejax"]
    assert ours["steps"] == theirs["steps"] == 64
    ratio = ours["steps_per_second"] / theirs["steps_per_second"]
    assert result["over_rejax"] == pytest.approx(ratio)
    assert "jax" not in sys.modules
