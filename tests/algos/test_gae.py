import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from runner.algos.ppo import gae
from runner.backends.steps import Apply
from runner.extension import native
from tests.building import assert_close, make_backend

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


def estimate(backend, inputs, normalise=False, **settings):
    outputs = {name: torch.zeros_like(inputs["rewards"]) for name in ("advantages", "returns")}
    outputs |= {name: torch.zeros(()) for name in ("mean", "variance", "explained_variance")}
    backend.apply(Apply(gae, inputs, outputs, SETTINGS | settings))()
    if normalise:
        backend.standardise(outputs["advantages"], outputs["mean"], outputs["variance"])()
    return outputs


def as_doubles(inputs):
    return [tensor.double().numpy() for tensor in inputs.values()]


def papers_sum(inputs, clip, scale):
    """A[t] = the sum over l of (gamma lambda)^l delta[t + l], to the episode's end."""
    rewards, values, final, terminated, truncated = as_doubles(inputs)[:5]
    advantages = np.zeros_like(rewards)
    for start, env in np.ndindex(rewards.shape):
        for t in range(start, len(rewards)):
            later = (
                0
                if terminated[t, env]
                else final[t, env]
                if truncated[t, env]
                else values[t + 1, env]
            )
            delta = scale * min(max(rewards[t, env], -clip), clip) + 0.9 * later - values[t, env]
            advantages[start, env] += (0.9 * 0.8) ** (t - start) * delta
            if terminated[t, env] or truncated[t, env]:
                break
    return advantages, advantages + values[:-1]


def check_against_the_papers_sum(backend, horizon, envs, clip, normalise):
    inputs = random_inputs(horizon, envs)
    outputs = estimate(backend, inputs, reward_clip=clip, normalise=normalise)
    advantages, returns = papers_sum(inputs, clip, 0.3)
    if returns.size > 1:
        assert_close(outputs["explained_variance"], 1 - advantages.var() / returns.var(), floor=1)
    if normalise:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    assert_close(outputs["advantages"], advantages, 2e-6)
    assert_close(outputs["returns"], returns, 2e-6)


CASES = {
    "horizon": st.integers(1, 20),
    "envs": st.integers(1, 140),
    "clip": st.sampled_from([1.0, math.inf]),
    "normalise": st.booleans(),
}


@given(**CASES)
def test_plain_advantages_equal_the_papers_sum(**case):
    check_against_the_papers_sum(make_backend("torch"), **case)


@given(**CASES)
def test_fused_advantages_equal_the_papers_sum(instruction_set, **case):
    check_against_the_papers_sum(make_backend("fused", instruction_set), **case)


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


@given(
    horizon=st.integers(1, 12),
    envs=st.integers(1, 40),
    clips=st.sampled_from([(1, 1), (1.5, 0.7), (0.6, 2)]),
)
@pytest.mark.parametrize("name", [None, *native.instruction_sets()])
def test_vtrace_equals_the_papers_sum(name, horizon, envs, clips):
    """v[s] = V[s] + the sum over t of gamma^(t - s) (c[s] ... c[t - 1]) rho[t] (TD error)[t]."""
    inputs = random_inputs(horizon, envs) | {"ratios": torch.randn(horizon, envs).exp()}
    rewards, values, final, terminated, truncated, ratios, scale = as_doubles(inputs)
    rho, c = np.minimum(clips[0], ratios), 0.8 * np.minimum(clips[1], ratios)
    later = np.where(terminated, 0, np.where(truncated, final, values[1:]))
    deltas = rho * (scale * rewards + 0.9 * later - values[:-1])
    targets = values[:-1].copy()
    for s, env in np.ndindex(targets.shape):
        for t in range(s, horizon):
            targets[s, env] += 0.9 ** (t - s) * np.prod(c[s:t, env]) * deltas[t, env]
            if terminated[t, env] or truncated[t, env]:
                break
    backend = make_backend("fused" if name else "torch", name)
    outputs = estimate(backend, inputs, rho_clip=clips[0], c_clip=clips[1])
    assert_close(outputs["returns"], targets, 2e-6)
    assert_close(outputs["advantages"], targets - values[:-1], 2e-6)
