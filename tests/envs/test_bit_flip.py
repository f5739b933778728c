import math

import numpy as np
import pytest

import runner


@pytest.mark.parametrize("bits", [1, 3, 20, 64])
def test_random_flips_follow_the_plain_rules(bits):
    envs, random = runner.make_vec("bit_flip", 16, bits=bits), np.random.default_rng(0)
    observations, _ = envs.reset()
    steps = np.zeros(16)
    for _ in range(150):
        assert (observations[:, :bits] != observations[:, bits:]).any(1).all()
        actions = random.integers(bits, size=16)
        expected = np.abs(observations - np.eye(2 * bits)[actions])
        equal, steps = (expected[:, :bits] == expected[:, bits:]).all(1), steps + 1
        observations, rewards, terminated, truncated, info = envs.step(actions)
        assert np.array_equal(rewards, equal - 1.0)
        assert np.array_equal(terminated, equal)
        assert np.array_equal(truncated, ~equal & (steps == bits))
        for env, ended in enumerate(terminated | truncated):
            after = info["final_obs"] if ended else observations
            assert np.array_equal(after[env], expected[env])
        steps[terminated | truncated] = 0


@pytest.mark.parametrize("bits", [20, 33, 64])
def test_the_bits_of_the_state_and_the_goal_are_fair_and_independent(bits):
    signs = 2 * runner.make_vec("bit_flip", 4096, bits=bits).reset()[0] - 1
    assert np.abs(signs.mean(0)).max() < 0.08
    assert np.abs(signs.T @ signs / 4096 - np.eye(2 * bits)).max() < 0.08


@pytest.mark.parametrize("bits", [8, 20])
def test_the_optimal_return_is_one_minus_the_number_of_wrong_bits(bits):
    envs = runner.make_vec("bit_flip", 1024, bits=bits)
    observations, _ = envs.reset()
    returns, playing = np.zeros(1024), np.ones(1024, bool)
    for _ in range(bits):
        wrong = observations[:, :bits] != observations[:, bits:]
        observations, rewards, terminated, _, _ = envs.step(wrong.argmax(1))
        returns += rewards * playing
        playing &= ~terminated
    assert not playing.any()
    error = math.sqrt(bits / 4 / 1024)
    assert returns.mean() == pytest.approx(1 - bits / 2 / (1 - 2**-bits), abs=4 * error)


def test_the_picture_shows_the_state_above_the_goal():
    envs = runner.make_vec("bit_flip", render_mode="rgb_array")
    (observation,), _ = envs.reset()
    assert np.array_equal(envs.render()[0][[20, 60], 20::20, 1].ravel() > 150, observation)
