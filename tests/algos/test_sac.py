"""SAC's categorical critics, reward scaling and delayed actor, against plain code."""

import copy

import pytest
import torch

from runner.algos.sac import categorical_critic_loss
from tests.algos.off_policy import make_algo
from tests.algos.test_off_policy import quadratic_projection
from tests.building import assert_close, assert_same_weights, make_backend

TASK = {"continuous": 1, "parts": 2, "length": 3, "step_reward": 0.2}
MODERN = {"atoms": 21, "normalise_rewards": True, "critic_hidden_size": 16, "policy_delay": 2}


def test_the_categorical_loss_is_the_kl_from_the_lower_critics_shifted_distribution():
    torch.manual_seed(0)
    logits, target_logits = 2 * torch.randn(2, 9, 2, 7)
    log_probs, returns = torch.randn(2, 9)
    (discounts, weights), support = torch.rand(2, 9), torch.linspace(-3, 3, 7)
    batch = (log_probs, torch.full((9, 1), 0.4).log(), returns, discounts, weights)
    results = categorical_critic_loss(
        logits, target_logits, *batch, reward_scale=0.5, support=support
    )
    losses = []
    for i in range(9):
        lower = min(target_logits[i].softmax(1), key=lambda probs: probs @ support)
        atoms = 0.5 * returns[i] + discounts[i] * (support - 0.4 * log_probs[i])
        target = quadratic_projection(lower[None], atoms[None], support).expand(2, -1)
        losses.append(torch.nn.KLDivLoss(reduction="sum")(logits[i].log_softmax(1), target))
    assert_close(results["loss"], (weights * torch.stack(losses)).mean())
    assert_close(results["errors"], torch.stack(losses) / 2)
    assert_close(results["q_value"], (logits.softmax(2) @ support).mean())


@pytest.mark.parametrize("kind", ["layer_norm", "residual"])
def test_the_fused_steps_equal_torchs_and_the_actor_takes_every_other_one(kind):
    rules = MODERN | {"critic_kind": kind, "horizon": 8, "updates_per_step": 0.05}
    fused, plain = (make_algo("sac", make_backend(b), TASK, **rules)[0] for b in ("fused", "torch"))
    before = copy.deepcopy(fused.state())
    for algo in (fused, plain):
        algo.update(0, 0)
        assert (algo.critic_optimiser.steps, algo.actor_optimiser.steps) == (4, 2)
    for name in ("actor", "critics", "target"):
        assert_close(fused.state()[name], plain.state()[name], 1e-4)
        assert (fused.state()[name] - before[name]).abs().max() > 1e-4
    size = fused.config.critic.hidden_layers_size(fused.critics.layers[0][0].in_features, True)
    assert size.weights == sum(p.numel() for p in fused.critics.layers[0].parameters()) - 17 * 21


def test_a_categorical_critic_learns_the_scaled_closed_form():
    env = {"continuous": 1, "length": 5, "step_reward": 100, "prize": 0, "clock": 1}
    rules = {"gamma": 0.9, "temperature": 1e-9, "learn_temperature": False, "target_share": 0.2}
    rules |= {"critic_kind": "residual", "learning_rate": 0.01}
    algo, policy = make_algo("sac", make_backend("fused", threads=1), env, **MODERN, **rules)
    for index in range(80):
        algo.update(index, index / 80)
    # Every episode has the same return, so the first state's is the largest.
    first = torch.tensor([[0.0, 1, 0]])
    outputs = algo.critics(first, policy.choice(policy(first)[0]).likeliest())[0]
    assert outputs[0].tolist() == pytest.approx([5, 5], rel=0.03)


def test_with_normalised_rewards_their_unit_does_not_matter(train):
    words = ("algo=sac", "recipe=none", "env.continuous=1", "env.length=3", "env.num_envs=16")
    words += ("algo.optimiser.epsilon=1e-4", "total_steps=320", "algo.learning_starts=128")
    words += tuple(f"algo.{key}={value}" for key, value in MODERN.items())
    small, large = (train(*words, f"env.prize={prize}") for prize in (1, 4096))
    assert (small.summary["backend"], small.summary["notices"]) == ("fused", [])
    assert_same_weights(small, large)
