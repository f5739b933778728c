"""Two built-in envs, written again as a user would write them in Python."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from runner.envs.classes.base import Env


class CartPole(Env):
    observation_space = Box(-100, 100, (4,))
    action_space = Discrete(2)
    max_steps = 500

    gravity: float = 9.8
    force: float = 10.0
    cart_mass: float = 1.0
    pole_mass: float = 0.1
    pole_length: float = 1.0
    position: float
    speed: float
    angle: float
    spin: float

    def reset(self, rng: Any) -> None:
        self.position, self.speed, self.angle, self.spin = rng.uniform(-0.05, 0.05, 4)

    def step(self, action: int, rng: Any) -> tuple[float, bool]:
        sine, cosine = math.sin(self.angle), math.cos(self.angle)
        mass, moment = self.cart_mass + self.pole_mass, self.pole_mass * self.pole_length / 2
        push = (self.force if action == 1 else -self.force) + moment * sine * self.spin**2
        inertia = mass * self.pole_length * 2 / 3 - moment * cosine**2
        turning = (mass * self.gravity * sine - cosine * push) / inertia
        self.position += 0.02 * self.speed
        self.angle += 0.02 * self.spin
        self.speed += 0.02 * (push - moment * cosine * turning) / mass
        self.spin += 0.02 * turning
        return 1.0, abs(self.position) > 2.4 or abs(self.angle) > math.radians(12)

    def observe(self, out: NDArray[np.float32]) -> None:
        out[0], out[1], out[2], out[3] = self.position, self.speed, self.angle, self.spin


class Snake(Env):
    """The board has walls as thick as the sight, so that the view needs no bounds."""

    action_space = Discrete(3)
    max_steps = 2000

    size: int = 10
    sight: int = 3
    blocked: NDArray[np.bool_]
    body: NDArray[np.int64]  # a ring of (x, y), with the head at `newest`
    newest: int
    length: int
    heading: tuple[int, int]
    food: tuple[int, int]

    def setup(self) -> None:
        self.observation_space = Box(-1, 1, ((2 * self.sight + 1) ** 2 + 3,))
        self.blocked = np.ones((self.size + 2 * self.sight,) * 2, np.bool_)
        self.body = np.zeros((self.size**2, 2), np.int64)

    def segment(self, behind: int) -> tuple[int, int]:
        index = (self.newest - behind) % len(self.body)
        return self.body[index, 0], self.body[index, 1]

    def advance(self, x: int, y: int) -> None:
        self.newest = (self.newest + 1) % len(self.body)
        self.body[self.newest, 0], self.body[self.newest, 1] = x, y
        self.blocked[y, x] = True

    def place_food(self, rng: Any) -> None:
        while True:
            x, y = self.sight + rng.integers(self.size), self.sight + rng.integers(self.size)
            if not self.blocked[y, x]:
                self.food = x, y
                return

    def reset(self, rng: Any) -> None:
        self.blocked[self.sight : -self.sight, self.sight : -self.sight] = False
        middle = self.sight + self.size // 2
        for x in range(middle - 2, middle + 1):
            self.advance(x, middle)
        self.heading, self.length = (1, 0), 3
        self.place_food(rng)

    def step(self, action: int, rng: Any) -> tuple[float, bool]:
        dx, dy = self.heading
        if action:
            dx, dy = self.heading = (-dy, dx) if action == 2 else (dy, -dx)
        head, tail = self.segment(0), self.segment(self.length - 1)
        x, y = head[0] + dx, head[1] + dy
        if self.blocked[y, x] and (x, y) != tail:
            return 0.0, True
        eats = (x, y) == self.food
        if not eats:
            self.blocked[tail[1], tail[0]] = False
        self.advance(x, y)
        self.length += eats
        full = self.length == self.size**2
        if eats and not full:
            self.place_food(rng)
        return float(eats), full

    def observe(self, out: NDArray[np.float32]) -> None:
        (x, y), (dx, dy), index = self.segment(0), self.heading, 0
        for far in range(self.sight, -self.sight - 1, -1):
            for side in range(-self.sight, self.sight + 1):
                out[index] = self.blocked[y + far * dy + side * dx, x + far * dx - side * dy]
                index += 1
        gap_x, gap_y = self.food[0] - x, self.food[1] - y
        out[index] = (gap_x * dx + gap_y * dy) / self.size
        out[index + 1] = (gap_y * dx - gap_x * dy) / self.size
        out[index + 2] = self.length / self.size**2


class GymnasiumSnake(gymnasium.Env[Any, Any]):
    """The same rules as an ordinary Python object. It reads the view with numpy, not with loops."""

    def __init__(self) -> None:
        self.game = Snake()
        self.observation_space, self.action_space = self.game.observation_space, Snake.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.game.reset(self.np_random)
        return self._observation(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, terminated = self.game.step(action, self.np_random)
        return self._observation(), reward, terminated, False, {}

    def _observation(self) -> NDArray[np.float32]:
        game, out = self.game, np.empty(self.game.observation_space.shape, np.float32)
        (x, y), (dx, dy), sight = game.segment(0), game.heading, game.sight
        view = game.blocked[y - sight : y + sight + 1, x - sight : x + sight + 1]
        out[:-3] = (view.T[::-dx, ::dx] if dx else view[::-dy, ::-dy]).ravel()
        gap_x, gap_y = game.food[0] - x, game.food[1] - y
        ahead, right = (gap_x * dx + gap_y * dy) / game.size, (gap_y * dx - gap_x * dy) / game.size
        out[-3:] = ahead, right, game.length / game.size**2
        return out


gymnasium.register("BenchSnake-v0", f"{__name__}:GymnasiumSnake", max_episode_steps=Snake.max_steps)
