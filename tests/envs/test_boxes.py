from collections import deque

import numpy as np
import pytest

import runner
from tests.envs.baselines import first_returns, threshold
from tests.envs.corners import corners, play_in_bounds

MOVES = (-1j, 1, 1j, -1)  # a cell is x + y * 1j


def level_in(observation, player=0):
    """Returns the ground, the boxes and the targets, if the player stands at `player`."""
    middle = len(observation) // 2
    return [
        frozenset(player + complex(x, y) for y, x in (np.argwhere(plane) - middle).tolist())
        for plane in np.moveaxis(observation, -1, 0)
    ]


def after(ground, player, boxes, action):
    ahead, beyond = player + MOVES[action], player + 2 * MOVES[action]
    if ahead in boxes and beyond in ground and beyond not in boxes:
        return ahead, boxes - {ahead} | {beyond}
    return (ahead if ahead in ground and ahead not in boxes else player), boxes


def shortest_solution(ground, boxes, targets):
    """Searches breadth first, and returns None if there is no solution."""
    paths, frontier = {(0, boxes): ()}, deque([(0, boxes)])
    while frontier:
        state = frontier.popleft()
        if state[1] == targets:
            return paths[state]
        for action in range(4):
            if (new := after(ground, *state, action)) not in paths:
                paths[new] = (*paths[state], action)
                frontier.append(new)
    return None


def random_returns(worlds, seed):
    envs = runner.make_vec("boxes", worlds, seed, threads=1)
    return first_returns(envs, lambda *_: envs.action_space.sample())


def test_the_threshold_is_far_above_random_play():
    assert 0 < random_returns(256, seed=0).mean() < threshold("boxes") / 4


@pytest.mark.parametrize(
    ("size", "count", "walls", "levels"), [(6, 2, 4, 30), (8, 1, 0, 10), (5, 4, 8, 10)]
)
def test_a_solver_finishes_every_level_in_time(size, count, walls, levels):
    env, seen = runner.make("boxes", size=size, boxes=count, walls=walls), set()
    for seed in range(levels):
        ground, boxes, targets = level = level_in(env.reset(seed=seed)[0])
        assert [*map(len, level)] == [size**2 - walls, count, count]
        assert not boxes & targets
        assert boxes | targets | {0} <= ground
        steps = [env.step(action) for action in shortest_solution(*level)]
        assert [step[2] or step[3] for step in steps].index(True) == len(steps) - 1
        assert (sum(step[1] for step in steps), steps[-1][4]["solved"]) == (count + 1, 1)
        seen.add(tuple(level))
    assert len(seen) == levels


@pytest.mark.parametrize("size", [5, 8])  # a room of 8 fills the bits, so a row could wrap around
def test_moves_follow_the_plain_rules(size):
    env = runner.make("boxes", size=size, boxes=4, pulls=1)  # so that boxes often reach a target
    random, seen = np.random.default_rng(0), set()
    for seed in range(25):
        (ground, boxes, targets), player = level_in(env.reset(seed=seed)[0]), 0
        for action in random.integers(4, size=60):
            before = len(boxes & targets)
            player, boxes = after(ground, player, boxes, action)
            observation, reward, terminated, *_ = env.step(action)
            assert level_in(observation, player) == [ground, boxes, targets]
            assert terminated == (boxes == targets)
            assert reward == len(boxes & targets) - before + terminated
            seen.add(reward)
            if terminated:
                break
    assert seen >= {-1, 0, 1}


def test_the_ends_of_the_parameters_ranges_work():
    for parameters in corners("boxes", ["max_steps"]):
        play_in_bounds("boxes", parameters | {"max_steps": 2}, 10)
