import numpy as np
import pytest

import runner

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # (y, x)


def walls(envs):
    """`[env, y, x]`, read from the pictures."""
    return np.stack(envs.render())[:, ::20, ::20, 2] > 70


def reachable(wall):
    found, frontier = {(1, 1)}, [(1, 1)]
    while frontier:
        y, x = frontier.pop()
        new = {c for c in [(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)] if not wall[c]} - found
        found |= new
        frontier += new
    return found


@pytest.mark.parametrize("size", [5, 11, 12, 31])
def test_one_path_links_any_two_rooms(size):
    envs = runner.make_vec("maze", 16, size=size, render_mode="rgb_array")
    envs.reset()
    rooms = ((size - 1) // 2) ** 2
    for wall in walls(envs):
        assert not wall[1::2, 1::2].any()
        assert wall[::2, ::2].all()
        # Connected, with one door fewer than rooms: a tree.
        assert len(reachable(wall)) == (~wall).sum() == 2 * rooms - 1


def test_each_episode_has_a_new_maze():
    envs = runner.make_vec("maze", 16, max_steps=1, render_mode="rgb_array")
    envs.reset()
    mazes = set()
    for _ in range(4):
        mazes |= {wall.tobytes() for wall in walls(envs)}
        envs.step(np.zeros(16, int))
    assert len(mazes) == 64


@pytest.mark.parametrize(("size", "sight"), [(11, 2), (5, 7), (7, 1)])
def test_a_walk_follows_the_plain_rules(size, sight):
    envs = runner.make_vec("maze", size=size, sight=sight, max_steps=10**6, render_mode="rgb_array")
    envs.reset()
    world = np.zeros((size + 2 * sight, size + 2 * sight, 2), np.uint8)
    world[..., 0] = np.pad(walls(envs)[0], sight, constant_values=True)
    world[size - 2 + sight, size - 2 + sight, 1] = 1
    position, random, arrived = np.array([1, 1]), np.random.default_rng(0), False
    while not arrived:
        action = random.integers(4)
        (observation,), (reward,), (terminated,), _, info = envs.step([action])
        if not world[tuple(position + MOVES[action] + sight)][0]:
            position += MOVES[action]
        arrived, (y, x) = (position == size - 2).all(), position
        assert reward == terminated == arrived
        view = world[y : y + 2 * sight + 1, x : x + 2 * sight + 1]
        assert np.array_equal(info["final_obs"][0] if arrived else observation, view)


def share_solved(act, count):
    envs = runner.make_vec("maze", count)
    observations, _ = envs.reset()
    solved = np.zeros(count, bool)
    for _ in range(100):
        observations, _, terminated, truncated, _ = envs.step(act(observations))
        solved |= terminated
    assert np.array_equal(truncated, ~solved)
    return solved.mean()


def test_a_random_walk_runs_out_of_time():
    random = np.random.default_rng(0)
    assert share_solved(lambda o: random.integers(4, size=len(o)), 2048) < 0.02


def test_a_hand_on_the_wall_always_arrives_in_time():
    envs, heading = np.arange(512), np.zeros(512, int)

    def act(observations):
        ways = (heading[:, None] + [1, 0, 3, 2]) % 4
        blocked = observations[envs[:, None], 2 + MOVES[ways, 0], 2 + MOVES[ways, 1], 0]
        heading[:] = ways[envs, blocked.argmin(1)]
        return heading

    assert share_solved(act, 512) == 1
