"""Envs with metrics and attributes. This module imports little, so that workers start quickly."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Reports(gymnasium.Env):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self):
        self.info = {}  # one dict for every step, as some envs have

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {"level": 7, "total": 100}

    def step(self, action):
        value, self.time = (1, 5, 2)[self.time], self.time + 1
        self.info.clear()
        self.info |= dict.fromkeys(("last", "total", "average", "most", "least"), value)
        self.info |= {"won": np.bool_(self.time == 3), "arm": {"reach": 0.5}, "length": 4}
        self.info |= {"boxed": np.array([3.0]), "name": "x", "row": np.ones(2), "bad": np.nan}
        self.info |= {"early": 9, "bump": True} if self.time == 1 else {}
        return np.zeros(1, np.float32), 1.0, self.time == 3, False, self.info


class Dice(Reports):
    """Its metric is its return. Its episodes differ in length, so later ones would show."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        roll = int(self.np_random.integers(1, 7))
        info = {"pips": roll, "cost": 1 - action} | ({"six": True} if roll == 6 else {})
        return np.zeros(1, np.float32), float(roll) + action, roll > 4, False, info


class Pays(gymnasium.Env):
    """Pays `level + tip` in each of three steps, and fails if they change in an episode."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    level, _tip = 0.0, 0

    def set_tip(self, name):
        self._tip = {"none": 0, "large": 100}[name]

    def reset(self, *, seed=None, options=None):
        self.steps, self.pay = 0, self.level + self._tip
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        steady = self.pay == self.level + self._tip
        return np.zeros(1, np.float32), self.pay, self.steps == 3, False, {"steady": steady}


def wrapped():
    return gymnasium.wrappers.TimeLimit(Pays(), 10)


class Pair:
    """Two PettingZoo agents, who both see one Gymnasium env."""

    possible_agents = ("a", "b")

    def __init__(self, env):
        self.env = env

    def observation_space(self, agent):
        return self.env.observation_space

    def action_space(self, agent):
        return self.env.action_space

    def reset(self, seed=None, options=None):
        self.agents = [*self.possible_agents]
        return tuple(dict.fromkeys(self.agents, each) for each in self.env.reset())

    def step(self, actions):
        return tuple(dict.fromkeys(self.agents, each) for each in self.env.step(0))

    def close(self):
        pass
