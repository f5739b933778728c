import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from runner.bench.measure import config_of
from runner.bench.operations import multiply_adds, operations_per_step
from runner.bench.own import CASES
from runner.training.build_policy import build_policy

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


@pytest.mark.parametrize(
    "overrides",
    [
        CASES["own residual 128"].overrides,
        CASES["own CNN 16x2"].overrides,
        "env=cartpole policy._target_=runner.bench.user_code.ActorCritic",  # two first layers
    ],
)
def test_the_count_agrees_with_torchs_flop_counter(overrides):
    config = config_of(*overrides.split())
    inputs = config.env.spaces.observations.size
    network = build_policy(config, config.env.spaces).network
    with FlopCounterMode(display=False) as counter:
        logits, values = network(torch.zeros(1, inputs))
        forward = counter.get_total_flops()
        (logits.sum() + values.sum()).backward()
    backward = counter.get_total_flops() - forward
    assert multiply_adds(network, inputs) == (forward / 2, backward / 2)
