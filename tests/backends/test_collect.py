"""Each collect against a replay: the same actions in fresh envs, and the policy in float64."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import runner
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.extension import native
from tests.building import CPU, assert_close, make_backend, make_envs, random_policy

ENVS = st.one_of(
    st.tuples(st.just("breakout"), st.fixed_dictionaries({"max_steps": st.integers(2, 30)})),
    st.tuples(
        st.just("probe"),
        st.fixed_dictionaries(
            {
                "length": st.integers(1, 4),
                "actions": st.integers(1, 40),
                "truncate": st.integers(0, 1),
            }
        ),
    ),
)
CASES = {
    "env": ENVS,
    "count": st.integers(1, 150),
    "horizon": st.integers(1, 6),
    "width": st.integers(1, 90),
    "depth": st.integers(0, 3),
    "greedy": st.booleans(),
}


@torch.no_grad()
def check_against_a_replay(backend, env, count, horizon, width, depth, greedy):
    name, parameters = env
    envs = make_envs(name, count, seed=9, **parameters)
    policy = random_policy(envs.spaces.observation_size, envs.spaces.actions, width, depth)
    rollout = Rollout.zeros(horizon, count, envs.spaces, CPU)
    collect = backend.collect(Collect(policy, envs, rollout, greedy))
    replay = runner.make_vec(name, count, seed=9, **parameters)
    observations, _ = replay.reset()

    for first_step in (0, horizon):
        policy.layers[-1].bias.neg_()  # a change of weights must reach the next rollout
        exact = copy.deepcopy(policy).double()
        collect(first_step)
        uniforms = torch.empty(horizon, count)
        native.action_uniforms(9, 0, first_step, uniforms.numpy())
        for t in range(horizon + 1):
            assert np.array_equal(rollout.observations[t], observations)
            logits, values = exact(rollout.observations[t].double())
            assert_close(rollout.values[t], values, floor=1)
            if t == horizon:
                break
            actions = rollout.actions[t, :, None]
            log_probs = logits.log_softmax(-1)
            chosen = log_probs.gather(1, actions)[:, 0]
            assert_close(rollout.log_probs[t], chosen, floor=1)
            if greedy:
                assert_close(chosen, log_probs.max(-1).values, floor=1)
            else:
                upper = log_probs.exp().cumsum(-1).gather(1, actions)[:, 0]
                assert (
                    (upper - chosen.exp() - 1e-5 <= uniforms[t]) & (uniforms[t] <= upper + 1e-5)
                ).all()

            observations, *results, info = replay.step(rollout.actions[t].numpy())
            stored = (rollout.rewards[t], rollout.terminated[t], rollout.truncated[t])
            assert all(map(np.array_equal, stored, results))
            final_values = torch.zeros(count, dtype=torch.float64)
            for i in np.flatnonzero(results[2]):
                final_values[i] = exact(torch.tensor(info["final_obs"][i])[None].double())[1]
            assert_close(rollout.final_values[t], final_values, floor=1)


@given(**CASES)
def test_the_plain_collect_matches_a_replay(**case):
    check_against_a_replay(make_backend("torch"), **case)


@given(**CASES)
@example(env=("probe", {"actions": 300}), count=65, horizon=2, width=17, depth=1, greedy=False)
def test_the_fused_collect_matches_a_replay(instruction_set, **case):
    check_against_a_replay(make_backend("fused", instruction_set, threads=3), **case)


@pytest.mark.parametrize("horizon", [125, 130])
def test_envs_of_one_tile_may_terminate_and_be_truncated_apart(backend, horizon):
    env = ("breakout", {"max_steps": 120})  # an idle game ends at 116, and one with a hit later
    check_against_a_replay(make_backend(backend), env, 40, horizon, 8, 1, False)
