import math

import numpy as np
import pytest
import torch
from runner.policies.categorical import Categorical

from runner.envs.batch import Spaces
from runner.errors import InputError
from runner.policies.mlp import MLP, MLPConfig
from runner.policies.scaling import Scaling, ScalingConfig, moments

NO_SCALING = ScalingConfig("none", (0.0,), (1.0,), None)


def test_categorical_agrees_with_torchs_distribution():
    torch.manual_seed(0)
    logits, actions = 3 * torch.randn(50, 7), torch.randint(7, (50,))
    ours, theirs = Categorical(logits), torch.distributions.Categorical(logits=logits)
    torch.testing.assert_close(ours.log_prob(actions), theirs.log_prob(actions))
    torch.testing.assert_close(ours.entropy(), theirs.entropy())
    assert torch.equal(ours.likeliest(), theirs.mode)


def test_even_uniforms_give_each_action_its_share():
    logits = torch.tensor([0.1, 0.2, 0.3, 0.4]).log().expand(1000, 4)
    actions = Categorical(logits).sample((torch.arange(1000) + 0.5) / 1000)
    assert actions.bincount().tolist() == [100, 200, 300, 400]


@pytest.mark.parametrize("logit", [0.0, math.nan, math.inf])
def test_a_sampled_action_is_in_range_whatever_the_numbers(logit):
    actions = Categorical(torch.full((3, 5), logit)).sample(torch.tensor([0.0, 1.0, 2.0]))
    assert ((actions >= 0) & (actions < 5)).all()


def test_fixed_scaling_repeats_its_values():
    scaling = Scaling(ScalingConfig("fixed", (1.0, 2.0), (10.0, 0.5), (1, 3)), 4)
    assert scaling(torch.full((1, 4), 4.0)).tolist() == [[30, 1, 1, 1]]


def test_fixed_scaling_that_does_not_cover_the_features_is_refused():
    with pytest.raises(InputError, match="2 values, which do not cover the env's 4 features"):
        Scaling(ScalingConfig("fixed", (1.0, 2.0), (1.0,), None), 4)


def test_running_scaling_standardises_all_that_it_has_seen_and_cuts_outliers():
    rows = np.random.default_rng(0).normal([0, 1000], [1, 0.5], (1000, 2)).astype(np.float32)
    rows[600:] += 3
    scaling = Scaling(ScalingConfig("running", (0.0,), (1.0,), None), 2)
    for part in map(torch.from_numpy, np.split(rows, [100, 600])):
        scaling.absorb(**moments(part), count=len(part))
    exact = rows.astype(np.float64)
    expected = (exact - exact.mean(0)) / exact.std(0)
    np.testing.assert_allclose(scaling(torch.from_numpy(rows)), expected, atol=1e-3)
    assert scaling(torch.tensor([[1e6, -1e6]])).tolist() == [[10, -10]]


def test_the_mlp_starts_orthogonal_with_its_gains():
    policy = MLP(MLPConfig(16, 2, NO_SCALING), Spaces(20, 3))
    first, second, head = (layer.weight.detach() for layer in policy.layers[::2])
    for weight, gain in ((first, 2**0.5), (second, 2**0.5), (head[:3], 0.01), (head[3:], 1)):
        torch.testing.assert_close(weight @ weight.T / gain**2, torch.eye(len(weight)))
    assert [matrix.shape for matrix in policy.hidden_matrices()] == [(16, 20), (16, 16)]


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_the_stated_size_is_what_torch_counts(depth):
    from torch.utils.flop_counter import FlopCounterMode

    config, spaces = MLPConfig(24, depth, NO_SCALING), Spaces(11, 5)
    policy, size = MLP(config, spaces), config.size(spaces)
    assert size.weights == sum(parameter.numel() for parameter in policy.parameters())
    with FlopCounterMode(display=False) as counter:
        policy(torch.zeros(1, 11))[0].sum().backward()
    assert counter.get_total_flops() == 2 * (size.forward + size.backward)
