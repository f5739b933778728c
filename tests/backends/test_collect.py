"""Checks each collect against the same actions in fresh envs, with the policy in float64."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import runner
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.extension import native
from tests.backends.recurrent_modules import MODULES
from tests.building import (
    KINDS,
    NETWORKS,
    assert_close,
    backend_for,
    joint_log_prob,
    make_backend,
    make_envs,
    on_every_backend,
    random_policy,
    torch_distributions,
)

PROBE = {
    "length": st.integers(1, 4),
    "actions": st.integers(3, 20),
    "parts": st.integers(1, 6),
    "truncate": st.integers(0, 1),
    "pixels": st.sampled_from([0, 7]),
}
ENVS = st.one_of(
    st.tuples(st.just("breakout"), st.fixed_dictionaries({"max_steps": st.integers(2, 30)})),
    st.tuples(st.just("probe"), st.fixed_dictionaries(PROBE | {"banned": st.integers(0, 2)})),
    st.tuples(st.just("probe"), st.fixed_dictionaries(PROBE | {"continuous": st.just(1)})),
)
CASES = {
    "env": ENVS,
    "count": st.integers(1, 150),
    "horizon": st.integers(1, 6),
    "network": NETWORKS,
    "greedy": st.booleans(),
}


def check_action(part, action, uniform):
    """The action must be where the CDF crosses the uniform, or the mode if there is none."""
    if uniform is None:
        assert_close(part.log_prob(action), part.log_prob(part.mode), floor=1)
    elif isinstance(part, torch.distributions.Normal):
        assert_close(action, part.icdf(uniform.double() + 2**-25), 1e-4, floor=1)
    else:
        upper = part.probs.cumsum(-1).gather(1, action[:, None])[:, 0]
        lower = upper - part.log_prob(action).exp()
        assert ((lower - 1e-5 <= uniform) & (uniform <= upper + 1e-5)).all()


def in_env_units(space, actions):
    if actions.is_floating_point():
        low, high = space.low, space.high
        return ((low + high) / 2 + (high - low) / 2 * actions.numpy()).clip(low, high)
    return actions.numpy().reshape(space.shape)


@torch.no_grad()
def check_collect(backend, kind, env, count, horizon, network, greedy):
    name, parameters = env
    envs = make_envs(name, count, seed=9, **parameters)
    reference = runner.make_vec(name, count, seed=9, **parameters)
    space, count = envs.spaces.actions, envs.count
    policy = random_policy(envs.spaces.observations, space, kind=kind, **network)
    rollout = Rollout.zeros(horizon, count, envs.spaces, state_size=policy.state_size)
    collect = backend.collect(Collect(policy, envs, rollout, greedy))
    observations, info = reference.reset()
    state = torch.zeros(count, policy.state_size, dtype=torch.float64)

    for first_step in (0, horizon):
        [*policy.parameters()][-1].neg_()  # a change of weights must reach the next rollout
        exact = copy.deepcopy(policy).double()
        collect(first_step)
        uniforms = torch.empty(horizon, count, space.parts)
        native.action_uniforms(9, envs.first_index, first_step, uniforms.numpy())
        ended = torch.zeros(count, dtype=torch.bool)
        torch.testing.assert_close(rollout.states[0], state.float(), rtol=1e-4, atol=1e-4)
        for t in range(horizon + 1):
            assert np.array_equal(rollout.observations[t], observations.reshape(count, -1))
            outputs, values, after = exact(rollout.observations[t].double(), state)
            assert_close(rollout.values[t], values, floor=1)
            if t == horizon:
                break
            assert torch.equal(rollout.starts[t], ended)
            assert not space.masked or np.array_equal(rollout.masks[t], info["action_mask"])
            parts = torch_distributions(space, outputs, rollout.masks[t])
            assert_close(
                rollout.log_probs[t], joint_log_prob(parts, rollout.actions[t]), 1e-4, floor=1
            )
            for i, part in enumerate(parts):
                check_action(part, rollout.actions[t, :, i], None if greedy else uniforms[t, :, i])

            actions = in_env_units(reference.action_space, rollout.actions[t])
            observations, *results, info = reference.step(actions)
            stored = (rollout.rewards[t], rollout.terminated[t], rollout.truncated[t])
            assert all(map(np.array_equal, stored, results))
            final_values = torch.zeros(count, dtype=torch.float64)
            if len(cut := np.flatnonzero(results[2])):
                final = torch.tensor(np.stack(info["final_obs"][cut])).flatten(1).double()
                final_values[cut] = exact(final, after[cut])[1]
            assert_close(rollout.final_values[t], final_values, floor=1)
            ended = stored[1] | stored[2]
            state = after * ~ended[:, None]


@on_every_backend
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=3)
@given(**CASES)
@example(
    env=("probe", {"actions": 300}),
    count=65,
    horizon=2,
    network={"width": 17, "depth": 1},
    greedy=False,
)
def test_a_rollout_matches_the_reference(kernels, kind, **case):
    check_collect(backend_for(kernels, threads=3), kind, **case)


@pytest.mark.parametrize("kind", MODULES)
def test_a_users_recurrent_module_matches_the_reference(kind):
    env, network = ("probe", {"length": 3, "truncate": 1}), {"width": 5, "depth": 1}
    check_collect(make_backend("fused"), kind, env, 70, 4, network, False)


@pytest.mark.parametrize(("agents", "worlds"), [(5, 30), (150, 2)])
def test_a_world_may_have_any_number_of_agents(backend, agents, worlds):
    env, network = ("forage", {"agents": agents, "max_steps": 3}), {"width": 8, "depth": 1}
    check_collect(make_backend(backend), "lstm", env, worlds, 4, network, False)


@pytest.mark.parametrize("kind", ["mlp", "lstm"])
def test_terminations_and_truncations_may_mix_within_a_tile(backend, kind):
    env = ("breakout", {"max_steps": 120})  # an idle game ends at 116, and one with a hit later
    check_collect(make_backend(backend), kind, env, 40, 125, {"width": 8, "depth": 1}, False)


@pytest.mark.parametrize(("name", "wanted"), [("cartpole", [3, 70, 71, 149]), ("forage", [5, 9])])
def test_skipping_some_envs_does_not_change_the_others(name, wanted):
    def play(some):
        envs = make_envs(name, 150)
        policy = random_policy(envs.spaces.observations.size, envs.spaces.actions, 8, 1)
        rollout = Rollout.zeros(5, envs.count, envs.spaces)
        needed = np.isin(range(envs.count), wanted) if some else None
        make_backend("fused").collect(Collect(policy, envs, rollout, needed=needed))(0)
        return rollout.observations

    whole, part = play(False), play(True)
    assert torch.equal(part[:, wanted], whole[:, wanted])
    assert whole[:, 100].any() and not part[:, 100].any()
