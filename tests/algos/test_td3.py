"""TD3 against the paper's algorithm written as a plain loop, and on tasks with known answers."""

import copy
import statistics

import numpy as np
import pytest
import torch
from torch.nn.functional import mse_loss

import runner
from runner.algos.td3 import critic_loss
from runner.policies.distributions import Deterministic
from tests.algos.off_policy import make_algo
from tests.building import assert_close, make_backend

TASK = {"continuous": 1, "parts": 2, "length": 3, "step_reward": 0.2}


def flat(module):
    return torch.cat([p.detach().flatten() for p in module.parameters()])


def test_the_critic_loss_weights_each_samples_error_from_the_lower_target():
    q, target_q = torch.tensor([[[1.0, 3], [0, 2]], [[4, 2], [6, 8]]])
    returns, discounts, weights = torch.tensor([[1.0, 0.5], [0.5, 0], [1, 0.25]])
    results = critic_loss(q, target_q, returns, discounts, weights, reward_scale=2)
    assert_close(results["loss"], (2**2 / 2 + 0.25 * (1 + 1) / 2) / 2)  # The targets are 3 and 1.
    assert_close(results["errors"], [1, 1])


def test_cycles_of_gradient_steps_are_those_of_the_papers_algorithm(backend):
    rules = {"policy_delay": 3, "target_share": 0.3, "target_noise": 0.6, "target_noise_clip": 0.7}
    rules |= {"learning_rate": 0.01, "schedule": "constant", "critic_hidden_size": 8}
    # This twin only supplies the same minibatches and noise, one at a time.
    (algo, policy), (twin, _) = (
        make_algo("td3", make_backend(name), TASK, horizon=8, **rules)
        for name in (backend, "torch")
    )
    actor, critics = copy.deepcopy((policy, algo.critics))
    target_actor, target_critics = copy.deepcopy((actor, critics))
    actor_adam, critic_adam = (
        torch.optim.Adam(network.parameters(), 0.01, eps=1e-4) for network in (actor, critics)
    )
    for each in (algo, twin):
        each.policy.exploration.fill_(1)
        each.experience.collect(0, 0)
    for optimiser in (algo.actor_optimiser, algo.critic_optimiser):
        optimiser.learning_rate.fill_(0.01)
    algo.learn(2)

    draw = make_backend("torch").repeat(twin.experience.sample, twin.normals.draw)
    for step in range(1, 7):
        draw(1)
        batch, noise = twin.experience.batch, (0.6 * twin.normals.values).clamp(-0.7, 0.7)
        now, following = batch["observations"], batch["next_observations"]
        with torch.no_grad():
            next_actions = (target_actor(following)[0].tanh() + noise.view(-1, 2)).clamp(-1, 1)
            lower = torch.minimum(*target_critics(following, next_actions)[0].T)
            target = batch["returns"] + batch["discounts"] * lower
        critic_adam.zero_grad()
        sum(mse_loss(q, target) / 2 for q in critics(now, batch["actions"])[0].T).backward()
        critic_adam.step()
        if step % 3 == 0:
            actor_adam.zero_grad()
            (-critics(now, actor(now)[0].tanh())[0][:, 0].mean()).backward()
            actor_adam.step()
            for slow, fast in ((target_actor, actor), (target_critics, critics)):
                for lagging, weights in zip(slow.parameters(), fast.parameters(), strict=True):
                    lagging.data = 0.7 * lagging.data + 0.3 * weights.data

    assert_close(flat(policy), flat(actor), 1e-4)
    assert_close(flat(algo.critics), flat(critics), 1e-4)
    # The flat buffers have padding, so they are compared by a sum that order does not affect.
    for name, expected in (("target_policy", target_actor), ("target_critics", target_critics)):
        assert_close(algo.state()[name].abs().sum(), flat(expected).abs().sum())


def test_a_sample_is_the_tanh_plus_gaussian_noise_inside_the_bounds():
    outputs, uniforms = torch.tensor([[[0.3, -0.5, 4]], [[0.9, 0.2, 0.99]]])
    quantiles = [statistics.NormalDist(0, 0.2).inv_cdf(u) for u in (0.9, 0.2)]
    choice = Deterministic(outputs, torch.tensor(0.2), torch.tensor(0.0))
    assert_close(choice.sample(uniforms), [[*np.tanh([0.3, -0.5]) + quantiles, 1]])


def test_actions_are_uniform_until_learning_starts_and_then_noisy():
    rules = {"horizon": 50, "learning_starts": 500, "updates_per_step": 0.002, "learning_rate": 0}
    algo, policy = make_algo("td3", make_backend("fused"), TASK, exploration_noise=0.02, **rules)
    rollout = algo.experience.rollout
    algo.update(0, 0)
    counts = rollout.actions.histc(4, -1, 1)
    assert counts.tolist() == pytest.approx([250] * 4, abs=50)
    algo.update(1, 0)
    greedy = policy(rollout.samples().observations)[0].tanh()
    noise = (rollout.samples().actions - greedy)[greedy.abs() < 0.9]
    assert noise.std().item() == pytest.approx(0.02, rel=0.15)


def test_the_best_action_for_each_cue_is_learnt_alike_on_any_threads(train):
    words = ("algo=td3", "recipe=none", "env.continuous=1", "env.parts=2", "env.num_envs=16")
    words += ("total_steps=4000", "algo.learning_rate=0.005", "algo.critic_hidden_size=32")
    words += ("eval.greedy=true", "policy.scaling.kind=none")
    result, other = train(*words), train(*words, "threads=2")
    assert (result.summary["backend"], result.summary["notices"]) == ("fused", [])
    assert result.eval_return > 0.97
    assert other.summary["weights_sha256"] == result.summary["weights_sha256"]
    # The cues 1 of 2 and 0 of 3 stand for the middles of those shares of the range from -2 to 6.
    actions = runner.load(result).act(np.array([0, 0, 1, 1, 0, 0], np.float32))
    assert actions == pytest.approx([4, -2 / 3], abs=0.4)
