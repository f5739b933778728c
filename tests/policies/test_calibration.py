import numpy as np
import pytest

import runner
from runner.policies.calibration import estimate_scaling
from tests.building import holds_for


def observations(count=4000):
    """Three continuous features, and 36 flags of which a third are never set."""
    random = np.random.default_rng(0)
    flags = random.random((count, 36)) < np.tile([0, 0.1, 0.5], 12)
    return np.hstack([random.normal([0, 5, -300], [1, 0.01, 40], (count, 3)), flags]).astype("f")


def test_continuous_features_are_standardised_and_flags_are_scaled_by_their_number():
    offset, scale = estimate_scaling(rows := observations())
    scaled = (rows - offset) * scale
    np.testing.assert_allclose(scaled.mean(0), 0, atol=1e-3)
    np.testing.assert_allclose(scaled[:, :3].std(0), 1.5, rtol=1e-3)
    np.testing.assert_allclose(scale[3:], 3 / 36**0.5)


@pytest.mark.parametrize("unit", [255, 1e6])
def test_large_units_give_the_same_inputs_even_for_flags_that_are_set_only_later(unit):
    rows, later = observations(), np.ones(39)
    (offset, scale), (large_offset, large_scale) = (
        estimate_scaling(rows),
        estimate_scaling(unit * rows),
    )
    np.testing.assert_allclose(
        (unit * later - large_offset) * large_scale, (later - offset) * scale, rtol=1e-3
    )


def test_it_is_the_default_without_a_recipe_and_is_saved_with_the_policy(train):
    result = train("recipe=none", "env.length=100", "total_steps=1")
    assert result.summary["calibration_steps"] == 256 * 64
    assert runner.load(result).policy.scaling.scale[0] == pytest.approx(1.5 * 12**0.5, rel=0.05)


@pytest.mark.slow
@pytest.mark.long
def test_breakout_is_solved_with_no_scaling_by_hand(train):
    words = (
        "env=breakout",
        "recipe=breakout/steady",
        "policy.scaling.kind=auto",
        "total_steps=5e6",
    )
    assert holds_for(4, (train(*words, f"seed={seed}").summary["solved"] for seed in range(1, 6)))
