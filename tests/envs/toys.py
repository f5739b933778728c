"""Small Python envs with known answers."""

import os
import time
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


def config_of(factory):
    from runner.envs.python.config import PythonEnvConfig  # late, or each worker would import torch

    return PythonEnvConfig("gym", "toy", {}, (), 1, 0, 60, None, None, factory)


class Counter(gymnasium.Env):
    """Observes its episode and step. The reward is the step. Odd episodes are truncated."""

    observation_space = spaces.Box(0, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, fault=None):
        self.length, self.fault, self.episode = length, fault, -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = self.episode + 1, 0
        return self.observe(), {}

    def observe(self):
        return np.array([self.episode, self.steps], np.float32)

    def step(self, action):
        self.steps += 1
        last, odd = self.steps == self.length, self.episode % 2 == 1
        results = self.observe(), self.steps, last and not odd, last and odd, {}
        return FAULTS[self.fault](results) if self.fault and self.episode == 5 else results


def raising(_):
    raise KeyError("the engine fell off")


def hanging(_):
    time.sleep(1000)


FAULTS = {
    "raise": raising,
    "hang": hanging,
    "exit": lambda _: os._exit(3),
    "nan": lambda results: (np.array([0, np.nan]), *results[1:]),
    "shape": lambda results: (np.zeros(3), *results[1:]),
    "reward": lambda results: (results[0], np.inf, *results[2:]),
    "mask": lambda results: (*results[:4], {"action_mask": [1, 1]}),
    "old": lambda results: results[:4],
    "bounds": lambda results: (np.array([0, -1]), *results[1:]),
    "random": lambda results: (results[0], os.urandom(1)[0], *results[2:]),
}
gymnasium.register("Counter-v0", Counter)


class Cues(gymnasium.Env):
    """Lasts one step, and rewards each action part that repeats a cue from a nested observation.

    The choice after the first cue is masked.
    """

    observation_space = spaces.Dict(
        a=spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(0, 255, (2, 2), np.uint8)]),
        b=spaces.Box(0, 5000, (1,), np.float64),
    )
    action_space = spaces.MultiDiscrete([3, 2, 2], start=[5, 0, -1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cues = first, second, third = self.np_random.integers([5, 0, -1], [8, 2, 1])
        picture = np.full((2, 2), 255 * second, np.uint8)
        self.seen = {"a": (first, picture), "b": np.array([4000.0 + 1000 * third])}
        self.mask = np.arange(7) != (first - 5 + 1) % 3
        return self.seen, {"action_mask": tuple(np.split(self.mask, [3, 5]))}

    def step(self, action):
        assert action in self.action_space
        assert self.mask[action[0] - 5]
        return self.seen, np.mean(action == self.cues), True, False, {}


class Relay:
    """A PettingZoo env. Agent n leaves after n + 1 steps, and is rewarded for repeating its cue."""

    possible_agents: ClassVar = ["first", "second", "third"]

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        return self.draw(), {agent: {} for agent in self.agents}

    def draw(self):
        self.cues = {agent: self.random.integers(3) for agent in self.agents}
        return self.cues

    def step(self, actions):
        assert list(actions) == self.agents
        rewards = {agent: float(actions[agent] == self.cues[agent]) for agent in actions}
        observations, leaving = self.draw(), self.agents.pop(0)
        ends = {agent: agent == leaving for agent in actions}
        return observations, rewards, ends, dict.fromkeys(actions, False), {a: {} for a in actions}

    def close(self):
        pass
