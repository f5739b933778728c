import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.algos.ppo import gae
from runner.backends.steps import Apply
from tests.building import assert_close, backend_for, make_backend, on_every_backend

SETTINGS = {
    "gamma": 0.9,
    "gae_lambda": 0.8,
    "reward_clip": math.inf,
    "rho_clip": 1.0,
    "c_clip": 1.0,
}


def random_inputs(horizon, envs):
    torch.manual_seed(horizon * envs)
    ending = torch.rand(horizon, envs)
    return {
        "rewards": 2 * torch.randn(horizon, envs),
        "values": torch.randn(horizon + 1, envs),
        "final_values": torch.randn(horizon, envs),
        "terminated": ending < 0.1,
        "truncated": ending > 0.9,
        "ratios": torch.ones(horizon, envs),
        "reward_scale": torch.tensor(0.3),
    }


def estimate(backend, inputs, normalise=False, **changes):
    outputs = {name: torch.zeros_like(inputs["rewards"]) for name in ("advantages", "returns")}
    outputs |= {name: torch.zeros(()) for name in ("mean", "variance", "explained_variance")}
    backend.apply(Apply(gae, inputs, outputs, SETTINGS | changes))()
    if normalise:
        backend.standardise(outputs["advantages"], outputs["mean"], outputs["variance"])()
    return outputs


def papers_advantages(inputs, reward_clip=math.inf, rho_clip=1, c_clip=1):
    """A[s] = sum over t of gamma^(t - s) c[s] ... c[t - 1] rho[t] delta[t], within an episode.

    This is V-trace. With all ratios 1, each c is lambda, and it is GAE.
    """
    arrays = (tensor.double().numpy() for tensor in inputs.values())
    rewards, values, final, terminated, truncated, ratios, scale = arrays
    rho, c = np.minimum(rho_clip, ratios), 0.8 * np.minimum(c_clip, ratios)
    next_values = np.where(terminated, 0, np.where(truncated, final, values[1:]))
    rewards = scale * rewards.clip(-reward_clip, reward_clip)
    deltas = rho * (rewards + 0.9 * next_values - values[:-1])
    advantages = np.zeros_like(rewards)
    for s, env in np.ndindex(rewards.shape):
        for t in range(s, len(rewards)):
            advantages[s, env] += 0.9 ** (t - s) * math.prod(c[s:t, env]) * deltas[t, env]
            if terminated[t, env] or truncated[t, env]:
                break
    return advantages, advantages + values[:-1]


@on_every_backend
@settings(max_examples=12)
@given(
    horizon=st.integers(1, 20),
    envs=st.integers(1, 140),
    clip=st.sampled_from([1.0, math.inf]),
    normalise=st.booleans(),
)
def test_gae_equals_the_papers_sum(kernels, horizon, envs, clip, normalise):
    inputs = random_inputs(horizon, envs)
    outputs = estimate(backend_for(kernels), inputs, reward_clip=clip, normalise=normalise)
    advantages, returns = papers_advantages(inputs, clip)
    if returns.size > 1:
        assert_close(outputs["explained_variance"], 1 - advantages.var() / returns.var(), floor=1)
    if normalise:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    assert_close(outputs["advantages"], advantages, 2e-6)
    assert_close(outputs["returns"], returns, 2e-6)


@pytest.mark.parametrize("end", ["truncated", "terminated"])
@pytest.mark.parametrize("huge", [1e30, math.inf])
def test_a_huge_reward_after_an_episodes_end_changes_no_advantage_before_it(backend, end, huge):
    inputs = random_inputs(8, 20)
    inputs["terminated"][4] = inputs["truncated"][4] = False
    inputs[end][4] = True
    before = estimate(make_backend(backend), inputs)["advantages"]
    inputs["rewards"][5] = huge
    after = estimate(make_backend(backend), inputs)["advantages"]
    assert torch.equal(after[:5], before[:5])
    assert (after[5] > 1e28).all()


@on_every_backend
@pytest.mark.parametrize(("rho_clip", "c_clip"), [(1, 1), (1.5, 0.7), (0.6, 2)])
@pytest.mark.parametrize("shape", [(1, 1), (5, 17), (12, 40)])
def test_vtrace_equals_the_papers_sum(kernels, shape, rho_clip, c_clip):
    inputs = random_inputs(*shape) | {"ratios": torch.randn(shape).exp()}
    outputs = estimate(backend_for(kernels), inputs, rho_clip=rho_clip, c_clip=c_clip)
    advantages, returns = papers_advantages(inputs, rho_clip=rho_clip, c_clip=c_clip)
    assert_close(outputs["returns"], returns, 2e-6)
    assert_close(outputs["advantages"], advantages, 2e-6)
