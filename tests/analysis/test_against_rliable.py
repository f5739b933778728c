"""Goes from run folders to the report's numbers and figures, and compares them with rliable's."""

import numpy as np
import pytest

from runner.analysis.figures import figures, paper_style
from runner.analysis.findings import gather
from runner.notices import Notices
from tests.analysis.folders import write_experiment

metrics = pytest.importorskip("rliable.metrics")
ENVS = {"x": [0, 10], "y": [-500, -100], "z": [3, 4]}


@pytest.fixture(scope="module")
def library():
    try:
        from rliable import library
    except TypeError:
        pytest.skip("rliable's bootstrap uses arch 7, which needs pandas 2")
    return library


@pytest.fixture(scope="module")
def scores():
    """Normalised, as `[seed, env]`. They are rounded, so that some tie."""
    rng = np.random.default_rng(0)
    return {"a": rng.beta(2, 3, (10, 3)).round(1), "b": rng.beta(1, 0.7, (10, 3)).round(1)}


@pytest.fixture(scope="module")
def comparison(tmp_path_factory, scores):
    raw = {
        arm: {
            env: low + (high - low) * own[:, i] for i, (env, (low, high)) in enumerate(ENVS.items())
        }
        for arm, own in scores.items()
    }
    folder = write_experiment(tmp_path_factory.mktemp("e"), raw, {"normalise": ENVS})
    return gather([folder], Notices()).comparisons[0]


def test_the_estimates_are_rliables(scores, comparison):
    for arm, own in scores.items():
        assert comparison.overall[arm].iqm.value == pytest.approx(metrics.aggregate_iqm(own))
        assert comparison.overall[arm].mean.value == pytest.approx(metrics.aggregate_mean(own))
    chance = metrics.probability_of_improvement(scores["b"], scores["a"])
    assert comparison.overall["b"].improvement.value == pytest.approx(chance)


def test_the_intervals_are_rliables_within_the_noise_of_resampling(library, scores, comparison):
    np.random.seed(0)  # rliable draws from this generator
    _, ends = library.get_interval_estimates(
        scores, lambda own: np.array([metrics.aggregate_iqm(own), own.mean()]), reps=2000
    )
    for arm, own in comparison.overall.items():
        assert np.c_[own.iqm.interval, own.mean.interval] == pytest.approx(ends[arm], abs=0.015)
    _, ends = library.get_interval_estimates(
        {"pair": (scores["b"], scores["a"])}, metrics.probability_of_improvement, reps=500
    )
    found = comparison.overall["b"].improvement.interval
    assert found == pytest.approx(ends["pair"].ravel(), abs=0.025)


def test_the_drawn_profiles_are_rliables(library, scores, comparison):
    np.random.seed(0)
    levels = np.arange(0.15, 0.9, 0.1)
    shares, ends = library.create_performance_profile(scores, levels, reps=1000)
    with paper_style(pytest.fail):
        (axes,) = dict(figures(comparison, 3.25))["Performance profiles"].axes
    for arm, line, band in zip(scores, axes.lines, axes.collections, strict=True):
        x, y = line.get_data()
        assert y[x.searchsorted(levels) - 1] == pytest.approx(shares[arm])
        (outline,) = band.get_paths()
        for level, low, high in zip(levels, *ends[arm], strict=True):
            inside = [n / 300 for n in range(301) if outline.contains_point((level, n / 300))]
            drawn = (inside[0], inside[-1]) if inside else (shares[arm][levels == level][0],) * 2
            assert drawn == pytest.approx((low, high), abs=0.04)  # one run is 0.033
