from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

import runner


def scripted_returns(worlds, seed):
    """Each world's mean return under the script that sets `solved_at`.

    An agent walks to the food in sight that takes the fewest steps. It breaks ties at random, so
    that agents who meet part again. With none in sight it takes a random diagonal step: agents
    that keep their headings instead travel in packs, and gather less.
    """
    envs, random = runner.make_vec("forage", worlds, seed), np.random.default_rng(seed)
    observations, _ = envs.reset()
    offsets = np.mgrid[-3:4, -3:4].reshape(2, -1)[::-1].T  # [cell, (x, y)]
    steps = np.maximum(1, np.abs(offsets).max(1))
    returns = np.zeros(envs.num_envs)
    for _ in range(128):
        food = observations[..., 0].reshape(envs.num_envs, -1)
        nearest = np.where(food, steps + random.random(food.shape), np.inf).argmin(1)
        wander = random.choice([-1, 1], (envs.num_envs, 2))
        moves = np.where(food.any(1)[:, None], np.sign(offsets[nearest]), wander)
        observations, rewards, _, truncated, _ = envs.step(moves + 1)
        returns += rewards
    assert truncated.all()
    return returns.reshape(worlds, -1).mean(1)


def test_the_threshold_is_what_the_scripted_agents_gather():
    threshold = OmegaConf.load(Path(__file__).parents[2] / "conf/env/forage.yaml").solved_at
    returns = scripted_returns(128, seed=0)
    assert returns.mean() == pytest.approx(threshold, abs=3 * returns.std() / np.sqrt(128))


def test_worlds_follow_the_plain_rules():
    """A view covers the whole of this world, so the first agent's gives the food."""
    size, count, pieces = 15, 2, 60
    envs = runner.make_vec("forage", 3, size=size, sight=7, agents=count, food=pieces)
    observations, _ = envs.reset()
    random, seen = np.random.default_rng(0), set()

    def world_of(view, place):
        return np.roll(view, place - 7, (0, 1))

    # [world, agent, (y, x)], from where the first agent starts.
    places = np.array([[(0, 0), np.argwhere(view[..., 1])[0] - 7] for view in observations[::2]])
    foods = [world_of(view, places[0, 0])[..., 0] for view in observations[::2]]
    for time in range(127):
        moves = random.integers(-1, 2, (3, count, 2))
        if time > 60:  # the second catches up with the first, and stays with it
            gap = places[:, 0] + moves[:, 0] - places[:, 1]
            moves[:, 1] = np.sign((gap + 7) % size - 7)
        observations, rewards, terminated, _, _ = envs.step(moves.reshape(-1, 2)[:, ::-1] + 1)
        assert not terminated.any()
        places = (places + moves) % size
        for world, food in enumerate(foods):
            cells, rows = [tuple(place) for place in places[world]], slice(2 * world, 2 * world + 2)
            assert rewards[rows].tolist() == [food[cell] / cells.count(cell) for cell in cells]
            views = list(map(world_of, observations[rows], places[world]))
            for view, other in zip(views, reversed(cells), strict=True):
                assert np.array_equal(view[..., 0], views[0][..., 0])
                assert [tuple(cell) for cell in np.argwhere(view[..., 1])] == [other]
            for cell in cells:
                food[cell] = 0
            foods[world] = views[0][..., 0]
            assert (foods[world] >= food).all()
            assert foods[world].sum() == pieces
        seen |= set(rewards)
    assert seen == {0, 0.5, 1}


def test_a_short_sight_shows_the_middle_of_a_long_one():
    near, far = (runner.make_vec("forage", 2, sight=sight).reset()[0] for sight in (3, 7))
    assert np.array_equal(near, far[:, 4:-4, 4:-4])


def test_food_covers_at_most_half_of_a_crowded_world():
    envs = runner.make_vec("forage", size=15, sight=7, agents=255, food=2048)
    envs.reset()
    observations, rewards, *_ = envs.step(envs.action_space.sample())
    assert observations in envs.observation_space
    assert (observations[..., 0].sum((1, 2)) == 112).all()
    assert rewards.sum() == pytest.approx(round(rewards.sum()), abs=1e-3)
    assert 0 < rewards.sum() <= 112


def test_there_is_one_picture_of_each_world():
    envs = runner.make_vec("forage", 3, agents=5, render_mode="rgb_array")
    envs.reset()
    pictures = np.stack(envs.render())
    green = (pictures[:, 6::12, 6::12] == (0x5B, 0xD2, 0x73)).all(-1).sum((1, 2))
    assert pictures.shape == (3, 384, 384, 3)
    assert ((green >= 64 - 5) & (green <= 64)).all()  # an agent may hide a piece
