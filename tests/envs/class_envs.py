"""Envs that use every feature of `runner.Env`. Tests share them, as compiling is slow."""

import enum
import math
from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np
from gymnasium.spaces import Box, Discrete

import runner
from runner.ranges import Range

MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]


class Cell(enum.IntEnum):
    EMPTY = 0
    COIN = 1


@dataclass
class Prices:
    step: float = 0.25


PRICES = Prices()


@numba.njit
def inside(x, size):
    return 0 <= x < size


def free_cell(env, rng):
    while True:
        x, y = rng.integers(env.size), rng.integers(0, env.size)
        if env.grid[y, x] == Cell.EMPTY:
            return x, y


class Coins(runner.Env):
    """Has masks, array and tuple state, tables, helpers, metrics and a picture."""

    action_space = Discrete(4, start=10)
    max_steps = 12
    metrics = ("collected", "cleared")
    picture_size = (40, 30)
    WORTH = np.array([0.0, 2.0])

    size: Annotated[int, Range(2, 9)] = 3
    coins: int = 2
    bonus: float = 0.0
    fragile: bool = False
    grid: np.ndarray
    trail: np.ndarray = np.zeros(2, np.float32)
    position: tuple[int, int]
    collected: int

    def setup(self):
        self.observation_space = Box(0, 1, (2, self.size, self.size), np.uint8)
        self.grid = np.zeros((self.size, self.size), np.uint8)
        self.doubled_bonus = 2 * self.bonus

    @property
    def cleared(self):
        return all([self.collected == self.coins])

    def reset(self, rng):
        self.grid[:] = 0
        self.collected = 0
        self.trail[:] = rng.normal(self.WORTH)
        for _ in range(self.coins):
            x, y = free_cell(self, rng)
            self.grid[y, x] = Cell.COIN
        self.position = free_cell(self, rng)

    def target(self, move, distance=1):
        x, y = self.position
        return x + distance * MOVES[move][0], y + distance * MOVES[move][1]

    def step(self, action, rng):
        self.position = x, y = self.target(action - 10)
        self.trail += 1
        cell = self.grid[y, x + 100 * self.fragile]  # fails here
        self.grid[y, x] = Cell.EMPTY
        self.collected += cell == Cell.COIN
        return self.WORTH[cell] - PRICES.step + self.doubled_bonus, self.cleared

    def observe(self, out):
        out[0] = self.grid
        out[1, self.position[1], self.position[0]] = 1

    def mask(self, legal):
        for move in range(4):
            x, y = self.target(move, distance=1)
            legal[move] = inside(x, self.size) and inside(y, self.size)

    def draw(self, canvas):
        canvas.rectangle(10 * self.position[0], 10 * self.position[1], 10, 10, (255, 128, 0))
        canvas.pixels[:, 30:] = 7


class Herd(runner.Env):
    """Has several agents, and continuous actions with different bounds, which it shows."""

    observation_space = Box(-np.inf, np.inf, (12,))
    action_space = Box(np.float32([0, -5]), np.float32([1, 5]))
    max_steps = 3

    agents: int = 3
    last: np.ndarray
    draws: np.ndarray = np.zeros(10)

    def setup(self):
        self.last = np.zeros((self.agents, 2))

    def reset(self, rng):
        self.last[:] = 0.0
        self.draws[0], self.draws[1] = rng.random(), rng.uniform(2, 5)
        self.draws[2], self.draws[3] = rng.normal(1, 3), rng.integers(-2, 3)
        self.draws[4], self.draws[5] = rng.poisson(3), rng.poisson(70.0)
        self.draws[6], self.draws[7] = rng.choice(3, p=(0.1, 0.2, 0.7)), rng.exponential(2.0)
        self.draws[8:] = rng.choice(4, size=len(self.last[0]), replace=False)

    def step(self, actions, rewards, rng):
        self.last[:] = actions
        for agent in range(self.agents):
            rewards[agent] += agent - math.fabs(actions[agent, 1] - 2)
        if actions[0, 0] == 0.125:
            raise ValueError("an eighth is forbidden")
        return False

    def observe(self, agent, out):
        out[:2] = self.last[agent]
        out[2:] = self.draws


class Lock(runner.Env):
    """A sparse task: the only reward is for pressing the lit button `length` times in a row."""

    observation_space = Box(0, 1, (4,))
    action_space = Discrete(4)
    max_steps = 100
    metrics = ("opened", "pressed")

    length: int = 30
    lit: int
    pressed: int
    opened: bool

    def reset(self, rng):
        self.lit, self.pressed = rng.integers(4), 0

    def step(self, action, rng):
        right = action == self.lit
        self.lit, self.pressed = rng.integers(4), self.pressed + right
        self.opened = self.pressed == self.length
        return float(self.opened), self.opened or not right

    def observe(self, out):
        out[self.lit] = 1
