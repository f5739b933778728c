from dataclasses import replace

import pytest

from runner.bench.measure import config_of
from runner.bench.user_code_speed import CASES, operations_per_step

# The multiply-adds of the first layer, and of all later ones.
PRODUCTS = {
    "built-in MLP 64x2 and PPO": (118 * 64, 64 * 64 + 64 * 4),
    "own MLP 64x2": (118 * 64, 64 * 64 + 64 * 4),
    "own loss term": (118 * 64, 64 * 64 + 64 * 4),
    "own residual 128": (118 * 128, 2 * 128 * 128 + 128 * 4),
    "own CNN 16x2": (9 * 9 * 16 * (3 * 3 * 2), 7 * 7 * 16 * (3 * 3 * 16) + 7 * 7 * 16 * 5),
}


@pytest.mark.parametrize("name", CASES)
def test_a_step_counts_acting_and_each_epoch_with_no_gradient_for_the_observation(name):
    first, later = PRODUCTS[name]
    config = config_of(*CASES[name].overrides.split(), "algo.epochs=3")
    assert operations_per_step(config) == 2 * (first + later + 3 * (2 * first + 3 * later))


def batch_of(overrides):
    config = config_of(*overrides.split())
    ppo = config.algo.config
    return config.env.num_envs, ppo.horizon, ppo.minibatch_size, ppo.epochs


def test_every_case_has_the_batch_of_the_starting_recipe():
    batches = {batch_of(case.overrides) for case in CASES.values()}
    assert batches == {batch_of("recipe=breakout/starting")}


@pytest.mark.slow
@pytest.mark.long
def test_own_code_is_reported_relative_to_the_built_in_and_the_peak(bench, monkeypatch):
    small = "env.num_envs=4 algo.minibatch_size=64"
    for name, case in CASES.items():
        shortened = replace(case, overrides=f"{case.overrides} {small}", steps=1)
        monkeypatch.setitem(CASES, name, shortened)
    result, text = bench("own")
    built_in, mlp, loss, residual, cnn = result["own"]
    for row in (mlp, loss):
        ratio = row["steps_per_second"] / built_in["steps_per_second"]
        assert row["over_built_in"] == pytest.approx(ratio)
    assert residual["over_built_in"] is cnn["over_built_in"] is None
    (peak,) = result["peak"]
    for row in result["own"]:
        operations = row["steps_per_second"] * row["operations_per_step"]
        assert row["share_of_peak"] == pytest.approx(operations / peak["operations_per_second"])
        (line,) = (line for line in text.splitlines() if row["run"] in line)
        assert row["backend"] in line and f"{row['share_of_peak']:.1%}" in line
