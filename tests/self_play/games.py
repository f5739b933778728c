"""Small games whose right answers are known."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from pettingzoo import AECEnv, ParallelEnv

import runner


class Nim(runner.Env):
    """Players take 1 to 3 sticks, and the last stick wins. Leaving a multiple of 4 wins."""

    agents = 2
    turn_based = True
    observation_space = Box(0, 1, (12,))
    action_space = Discrete(3)
    max_steps = 12

    sticks: int
    to_move: int

    def reset(self, rng):
        self.sticks, self.to_move = rng.integers(5, 12), 0

    def step(self, actions, rewards, rng):
        self.sticks -= actions[self.to_move] + 1
        if self.sticks == 0:
            rewards[self.to_move], rewards[1 - self.to_move] = 1, -1
        self.to_move = 1 - self.to_move
        return self.sticks == 0

    def observe(self, agent, out):
        out[self.sticks] = 1

    def mask(self, agent, legal):
        legal[: self.sticks] = True


class Script(runner.Env):
    """Players move in `order`. Move `m` gives player `p` the reward (p + 1) * 2 ** m."""

    agents = 3
    turn_based = True
    observation_space = Box(0, 99, (2,))
    action_space = Discrete(2)
    max_steps = 99
    order = np.array([0, 1, 1, 2, 0, 1])

    move: int

    @property
    def to_move(self):
        return self.order[self.move % 6]

    def reset(self, rng):
        self.move = 0

    def step(self, actions, rewards, rng):
        for player in range(3):
            rewards[player] = (player + 1) * 2**self.move
        self.move += 1
        return self.move == 6

    def observe(self, agent, out):
        out[0], out[1] = agent, self.move


class ZooScript(AECEnv):
    """`Script` in PettingZoo's API."""

    possible_agents = ("a", "b", "c")

    def __init__(self, max_steps=99, order=Script.order):
        self.max_steps, self.order = max_steps, order

    def observation_space(self, agent):
        return Script.observation_space

    def action_space(self, agent):
        return Script.action_space

    def reset(self, seed=None, options=None):
        self.agents, self.move = [*self.possible_agents], 0
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}
        self.agent_selection = self.agents[self.order[0]]

    def observe(self, agent):
        return np.array([self.possible_agents.index(agent), self.move], np.float32)

    def step(self, action):
        if self.terminations[self.agent_selection] or self.truncations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[self.agent_selection] = 0
        self.rewards = {agent: (p + 1) * 2**self.move for p, agent in enumerate(self.agents)}
        self._accumulate_rewards()
        self.move += 1
        self.terminations = dict.fromkeys(self.agents, self.move == 6)
        self.truncations = dict.fromkeys(self.agents, self.move == self.max_steps)
        self.agent_selection = self.agents[self.order[self.move % 6]]


class Cues(ParallelEnv):
    """One step, in which each agent must answer its own cue. The two roles' spaces differ.

    A picker gets 1 for choosing its cue, and one other choice is illegal. The aimer loses its
    squared distance from twice its cue.
    """

    possible_agents = ("picker_0", "aimer", "picker_1")
    metadata = {"name": "cues"}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.random = np.random.default_rng()

    def observation_space(self, agent):
        picking = Dict({"observation": Discrete(3), "action_mask": MultiBinary(3)})
        return Box(-1, 1, (1,)) if agent == "aimer" else picking

    def action_space(self, agent):
        return Box(-2, 2, (1,)) if agent == "aimer" else Discrete(3)

    def reset(self, seed=None, options=None):
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.agents, self.seen = [*self.possible_agents], {}
        self.seen["aimer"] = self.random.uniform(-1, 1, 1).astype(np.float32)
        for picker in ("picker_0", "picker_1"):
            cue = self.random.integers(3)
            self.seen[picker] = {"observation": cue, "action_mask": np.arange(3) != (cue + 1) % 3}
        return self.seen, {}

    def step(self, actions):
        assert self.action_space("aimer").contains(actions["aimer"])
        rewards = {"aimer": -float((actions["aimer"][0] - 2 * self.seen["aimer"][0]) ** 2)}
        for picker in ("picker_0", "picker_1"):
            assert self.seen[picker]["action_mask"][actions[picker]]
            rewards[picker] = float(actions[picker] == self.seen[picker]["observation"])
        self.agents = []
        return self.seen, rewards, dict.fromkeys(rewards, True), dict.fromkeys(rewards, False), {}

    def render(self):
        return np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
