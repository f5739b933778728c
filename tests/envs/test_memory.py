import numpy as np
import pytest

import runner

UP, RIGHT, DOWN, LEFT = range(4)
MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]  # (x, y)


@pytest.mark.parametrize(("length", "spare_steps"), [(1, 0), (3, 20)])
def test_random_walks_follow_the_plain_rules(length, spare_steps):
    cells = {(x, 0) for x in range(length + 1)} | {(length, -1), (length, 1)}
    envs = runner.make_vec("memory", length=length, spare_steps=spare_steps)
    (observation,), _ = envs.reset()
    random, seen = np.random.default_rng(0), set()
    for _ in range(100):
        prize, x, y, steps, ended = -1 if observation[4] else 1, 0, 0, 0, False
        while not ended:
            around = [(x + dx, y + dy) for dx, dy in MOVES]
            sign = [x == 0 and prize == way for way in (-1, 1)]
            assert observation.tolist() == [cell in cells for cell in around] + sign
            move, steps = random.integers(4), steps + 1
            x, y = around[move] if around[move] in cells else (x, y)
            (observation,), (reward,), (terminated,), (truncated,), _ = envs.step([move])
            assert (reward, terminated) == (y == prize, y != 0)
            assert truncated == (y == 0 and steps == length + 1 + spare_steps)
            ended = terminated or truncated
        seen.add((reward, terminated))
    assert seen == {(0, False), (0, True), (1, True)}


@pytest.mark.parametrize(("remembers", "mean"), [(True, 1), (False, 0.5)])
def test_only_the_first_observation_tells_the_arms_apart(remembers, mean):
    envs = runner.make_vec("memory", 4096)
    first, _ = envs.reset()
    for _ in range(10):
        observations, *_ = envs.step(np.full(4096, RIGHT))
        assert (observations == observations[0]).all()
    _, rewards, *_ = envs.step(np.where(remembers & (first[:, 5] == 1), DOWN, UP))
    assert rewards.mean() == pytest.approx(mean, abs=0 if remembers else 0.03)


def test_the_picture_shows_the_prize_in_the_arm_that_the_sign_names():
    envs = runner.make_vec("memory", 8, render_mode="rgb_array")
    observations, _ = envs.reset()
    assert np.array_equal(np.stack(envs.render())[:, [26, 94], 372, 0] > 200, observations[:, 4:])
