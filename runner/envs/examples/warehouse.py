"""Robots carry ordered items from the shelves to a dock. docs/games.md has the rules.

All robots get the same reward, and they block each other in the narrow aisles.
"""

from typing import Annotated

import gymnasium
import numpy as np
from numpy.typing import NDArray

import runner
from runner.envs.classes.canvas import Canvas
from runner.errors import InputError
from runner.ranges import Range

MOVES = ((0, 0), (0, -1), (1, 0), (0, 1), (-1, 0))  # stay, up, right, down and left
FLOOR, SHELF, ORDER, ROBOT, LOADED_ROBOT = range(5)  # what a cell holds; ORDER is a shelf too
SIGHT = 2  # in cells, each way from a robot
VIEW = 2 * SIGHT + 1
CELL = 40  # in pixels


class Warehouse(runner.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (5 + VIEW * VIEW * 4,))
    action_space = gymnasium.spaces.Discrete(len(MOVES))
    max_steps = 128
    metrics = ("blocked",)

    # Parameters have a default. Each is a config key, as in env.agents=6.
    agents: Annotated[int, Range(1, 64)] = 4
    columns: Annotated[int, Range(1, 16)] = 4
    rows: Annotated[int, Range(1, 8)] = 2
    orders: Annotated[int, Range(1, 64)] = 4

    # State has no default, and setup() makes its arrays.
    grid: np.ndarray  # [y, x]
    robots: np.ndarray  # [agent, (x, y)]
    ordered: np.ndarray  # [order, (x, y)]
    wanted: np.ndarray  # [agent, (x, y)]: the cell that each robot moves toward in this step
    delivered: int
    blocked: int

    def setup(self) -> None:
        self.width, self.height = 2 * self.columns + 1, 3 * self.rows + 1
        shelves = 2 * self.columns * self.rows
        if self.orders >= shelves or self.agents >= self.width * self.height - shelves:
            raise InputError(
                f"the warehouse is too small for {self.agents} agents and {self.orders} orders. "
                "Give it more columns or rows."
            )
        self.picture_size = CELL * self.width, CELL * (self.height + 1)
        self.grid = np.zeros((self.height, self.width), np.int64)
        self.robots = np.zeros((self.agents, 2), np.int64)
        self.ordered = np.zeros((self.orders, 2), np.int64)
        self.wanted = np.zeros((self.agents, 2), np.int64)

    @property
    def dock(self) -> tuple[int, int]:
        return self.width // 2, self.height - 1

    def at(self, x: int, y: int) -> int:
        """The walls around the warehouse count as shelves that never have an order."""
        inside = 0 <= x < self.width and 0 <= y < self.height
        return int(self.grid[y, x]) if inside else SHELF

    def place(self, kind: int, onto: int, rng: np.random.Generator) -> tuple[int, int]:
        """Turns a random cell that holds `onto` into `kind`, and returns that cell."""
        while True:
            x, y = int(rng.integers(self.width)), int(rng.integers(self.height))
            if self.grid[y, x] == onto:
                self.grid[y, x] = kind
                return x, y

    def reset(self, rng: np.random.Generator) -> None:
        for y in range(self.height):
            for x in range(self.width):
                self.grid[y, x] = SHELF if x % 2 and y % 3 else FLOOR
        for agent in range(self.agents):
            self.robots[agent, 0], self.robots[agent, 1] = self.place(ROBOT, FLOOR, rng)
        for order in range(self.orders):
            self.ordered[order, 0], self.ordered[order, 1] = self.place(ORDER, SHELF, rng)
        self.delivered = self.blocked = 0

    def step(
        self, actions: NDArray[np.int64], rewards: NDArray[np.float32], rng: np.random.Generator
    ) -> bool:
        for agent in range(self.agents):
            for axis in range(2):
                self.wanted[agent, axis] = self.robots[agent, axis] + MOVES[actions[agent]][axis]
        # Every move is judged before any is made, so that no robot gains by its number.
        allowed = [self.may_move(agent) for agent in range(self.agents)]
        before = self.delivered
        for agent in range(self.agents):
            if allowed[agent]:
                self.move(agent, rng)
            elif actions[agent] != 0:
                self.blocked += 1
        for agent in range(self.agents):
            rewards[agent] = self.delivered - before
        return False

    def may_move(self, agent: int) -> bool:
        x, y = self.wanted[agent, 0], self.wanted[agent, 1]
        for other in range(self.agents):
            if other != agent and self.wanted[other, 0] == x and self.wanted[other, 1] == y:
                return False
        is_empty = self.at(self.robots[agent, 0], self.robots[agent, 1]) == ROBOT
        return self.at(x, y) == FLOOR or (self.at(x, y) == ORDER and is_empty)

    def move(self, agent: int, rng: np.random.Generator) -> None:
        x, y = self.robots[agent, 0], self.robots[agent, 1]
        to_x, to_y = self.wanted[agent, 0], self.wanted[agent, 1]
        if self.grid[to_y, to_x] == ORDER:  # the robot takes the item, and stays in the aisle
            self.grid[y, x] = LOADED_ROBOT
            for order in range(self.orders):
                if self.ordered[order, 0] == to_x and self.ordered[order, 1] == to_y:
                    self.ordered[order, 0], self.ordered[order, 1] = self.place(ORDER, SHELF, rng)
            self.grid[to_y, to_x] = SHELF
            return
        self.grid[to_y, to_x], self.grid[y, x] = self.grid[y, x], FLOOR
        self.robots[agent, 0], self.robots[agent, 1] = to_x, to_y
        if (to_x, to_y) == self.dock and self.grid[to_y, to_x] == LOADED_ROBOT:
            self.grid[to_y, to_x] = ROBOT
            self.delivered += 1

    def nearest_order(self, x: int, y: int) -> tuple[int, int]:
        nearest, least = 0, self.width + self.height
        for order in range(self.orders):
            distance = abs(self.ordered[order, 0] - x) + abs(self.ordered[order, 1] - y)
            if distance < least:
                nearest, least = order, distance
        return self.ordered[nearest, 0], self.ordered[nearest, 1]

    def observe(self, agent: int, out: NDArray[np.float32]) -> None:
        x, y = self.robots[agent, 0], self.robots[agent, 1]
        order_x, order_y = self.nearest_order(x, y)
        out[0] = self.grid[y, x] == LOADED_ROBOT
        out[1], out[2] = (self.dock[0] - x) / self.width, (self.dock[1] - y) / self.height
        out[3], out[4] = (order_x - x) / self.width, (order_y - y) / self.height
        for j in range(VIEW):
            for i in range(VIEW):
                kind = self.at(x + i - SIGHT, y + j - SIGHT)
                if kind != FLOOR:
                    out[5 + 4 * (j * VIEW + i) + kind - SHELF] = 1

    def draw(self, canvas: Canvas) -> None:
        canvas.rectangle(0, 0, CELL * self.width, CELL * self.height, 0x111318)
        canvas.rectangle(CELL * self.dock[0], CELL * self.dock[1], CELL, CELL, 0x30A46C)
        for (row, column), kind in np.ndenumerate(self.grid):
            x, y = CELL * (column + 0.5), CELL * (row + 0.5)
            if kind in (SHELF, ORDER):
                canvas.rectangle(x - 19, y - 19, 38, 38, 0x363A3F)
            if kind in (ROBOT, LOADED_ROBOT):
                canvas.disc(x, y, 16, 0x7CE2FE)
            if kind in (ORDER, LOADED_ROBOT):
                canvas.rectangle(x - 8, y - 8, 16, 16, 0xF76B15)
        below_dock = CELL * (self.dock[0] + 0.5), CELL * (self.height + 0.5)
        canvas.number(*below_dock, 4, self.delivered, 0xF0F0F3)
