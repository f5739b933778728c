"""Small Gymnasium envs with the habits of real ones. Workers import this file, so it is light."""

import os
import random
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Guess(gymnasium.Env):
    """Shows a random number, and rewards it if the action is 1. An episode has `length` steps."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=4):
        self.length = length

    def draw(self):
        return self.np_random.random()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.number = 0, self.draw()
        return np.float32([self.number]), {}

    def step(self, action):
        reward, self.steps, self.number = action * self.number, self.steps + 1, self.draw()
        return np.float32([self.number]), reward, self.steps == self.length, False, {}


class GlobalDraws(Guess):
    def __init__(self):
        super().__init__()
        self.scale = np.random.rand()

    def draw(self):
        return self.scale * np.random.rand() * random.random()


class Remembering(Guess):
    """Its numbers shrink with every reset, whatever the seed."""

    resets = 0

    def reset(self, **keywords):
        self.resets += 1
        return super().reset(**keywords)

    def draw(self):
        return super().draw() / self.resets


class Licensed(Guess):
    """A process has one licence, which the env takes when it is made or when it is reset."""

    owner = None

    def __init__(self, early=True, render_mode=None):
        super().__init__()
        if early:
            self.claim()

    def claim(self):
        if Licensed.owner not in (None, self):
            raise RuntimeError("the licence is in use")
        Licensed.owner = self

    def reset(self, **keywords):
        self.claim()
        return super().reset(**keywords)

    def render(self):
        return np.eye(4)[..., None].repeat(3, 2)

    def close(self):
        if Licensed.owner is self:
            Licensed.owner = None


class Registering(Guess):
    """Appends its process's id to a file when it is made."""

    def __init__(self, path):
        super().__init__()
        with Path(path).open("a") as file:
            file.write(f"{os.getpid()}\n")


class BadClose(Guess):
    """Fails to close once it has been stepped, or with `always` in any case."""

    closed = 0

    def __init__(self, always=False):
        super().__init__()
        self.fails = always

    def step(self, action):
        self.fails = True
        return super().step(action)

    def close(self):
        BadClose.closed += 1
        if self.fails:
            raise OSError("the socket is gone")


class Slow(Guess):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)


gymnasium.register("Licensed-v0", Licensed)
gymnasium.register("Slow-v0", Slow)
