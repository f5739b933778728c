from collections import Counter

import numpy as np
import pytest

import runner
from runner.envs.examples.warehouse import Warehouse
from tests.envs.baselines import first_returns, threshold

MOVES = (0, -1j, 1, 1j, -1)  # a cell is x + y * 1j
PLAN = (".........", ".#.#.#.#.", ".#.#.#.#.", ".........", ".#.#.#.#.", ".#.#.#.#.", "....D....")
CELLS = {complex(x, y): sign for y, row in enumerate(PLAN) for x, sign in enumerate(row)}
FLOOR, DOCK = {cell for cell in CELLS if CELLS[cell] != "#"}, 4 + 6j


def distances_to(goal):
    distances, frontier = {goal: 0}, [goal]
    for cell in frontier:
        for new in {cell + move for move in MOVES} & FLOOR - distances.keys():
            distances[new] = distances[cell] + 1
            frontier.append(new)
    return distances


DISTANCES = {cell: distances_to(cell) for cell in CELLS}


def scripted_action(observation, random):
    """Takes a shortest path to the nearest order or to the dock, but in 1 of 5 steps any move.

    Without those random moves, robots that meet would block each other for good.
    """
    if random.random() < 0.2:
        return random.integers(1, 5)
    to_dock, to_order = (
        complex(round(9 * x), round(7 * y)) for x, y in observation[1:5].reshape(2, 2)
    )
    here = DOCK - to_dock
    distances = DISTANCES[DOCK if observation[0] else here + to_order]
    return min(range(1, 5), key=lambda a: distances.get(here + MOVES[a], 99) + random.random())


def scripted_returns(worlds, seed, **parameters):
    envs = runner.make_vec("warehouse", worlds, seed, threads=1, **parameters)
    random = np.random.default_rng(seed)
    return first_returns(envs, lambda rows, _: [scripted_action(row, random) for row in rows])[::4]


def test_the_threshold_is_far_above_what_the_scripted_robots_deliver():
    assert 2 < scripted_returns(3, seed=0, compile=False).mean() < threshold("warehouse") / 2


def cells_of(array):
    return [complex(*row) for row in array]


def view_of(robot, robots, loaded, orders):
    cells = [robot + complex(x, y) for y in range(-2, 3) for x in range(-2, 3)]
    carrying = dict(zip(robots, loaded, strict=True))
    return [
        [
            c not in FLOOR and c not in orders,
            c in orders,
            carrying.get(c) == 0,
            carrying.get(c) == 1,
        ]
        for c in cells
    ]


@pytest.mark.parametrize("agents", [1, 6])
def test_worlds_follow_the_plain_rules(agents):
    world, random = Warehouse(agents=agents), np.random.default_rng(0)
    world.reset(random)
    robots, loaded, events = cells_of(world.robots), [False] * agents, Counter()
    assert len(FLOOR & {*robots}) == agents
    for _ in range(300):
        orders, actions = cells_of(world.ordered), []
        assert len({*orders} & CELLS.keys() - FLOOR) == 4
        for agent, robot in enumerate(robots):
            world.observe(agent, out := np.zeros(105, np.float32))
            nearest = min((o - robot for o in orders), key=lambda d: abs(d.real) + abs(d.imag))
            ways = [part for d in (DOCK - robot, nearest) for part in (d.real / 9, d.imag / 7)]
            assert np.allclose(out[:5], [loaded[agent], *ways])
            assert out[5:].reshape(25, 4).tolist() == view_of(robot, robots, loaded, orders)
            actions.append(scripted_action(out, random) if random.random() < 0.8 else 0)

        wanted = [robot + MOVES[action] for robot, action in zip(robots, actions, strict=True)]
        free, before, taken = FLOOR - {*robots}, events["delivered"], set()
        for agent, cell in enumerate(wanted):
            if wanted.count(cell) == 1 and cell in free:
                robots[agent] = cell
                events["delivered"] += cell == DOCK and loaded[agent]
                loaded[agent] &= cell != DOCK
            elif wanted.count(cell) == 1 and cell in orders and not loaded[agent]:
                loaded[agent] = True
                taken.add(cell)
            elif actions[agent]:
                events["blocked"] += 1
                events["contested"] += cell in free
        assert not world.step(np.array(actions), rewards := np.zeros(agents), random)
        assert rewards.tolist() == [events["delivered"] - before] * agents
        assert cells_of(world.robots) == robots
        now = cells_of(world.ordered)
        assert {old for old, new in zip(orders, now, strict=True) if old != new} == taken
    assert (world.delivered, world.blocked) == (events["delivered"], events["blocked"])
    assert (events["delivered"] > 0, events["contested"] > 0) == (True, agents > 1)


@pytest.mark.parametrize("crowd", [{"agents": 10, "orders": 1}, {"agents": 1, "orders": 2}])
def test_a_warehouse_without_room_is_refused(crowd):
    with pytest.raises(runner.RunnerError, match="too small"):
        runner.make("warehouse", columns=1, rows=1, compile=False, **crowd)
