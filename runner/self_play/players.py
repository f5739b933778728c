"""The players that an opponent's moves can come from."""

from typing import Protocol

import numpy as np

from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Act, ActionKey
from runner.envs.actions import Actions
from runner.envs.batch import Flags, Floats, Rows
from runner.envs.random_play import random_actions
from runner.policies.policy import Policy


class Player(Protocol):
    state_size: int

    def act(self, observations: Rows, masks: Flags, states: Floats, key: ActionKey) -> Rows:
        """Returns actions `[row, part]` in the env's units, and updates `states` in place."""


class RandomPlayer:
    state_size = 0

    def __init__(self, space: Actions) -> None:
        self._space = space

    def act(self, observations: Rows, masks: Flags, states: Floats, key: ActionKey) -> Rows:
        return random_actions(self._space, masks, np.random.default_rng(key))


class NetworkPlayer:
    """Acts on up to `rows` observations at once, with a policy that is on the CPU."""

    def __init__(self, policy: Policy, backend: Backend, rows: int, greedy: bool = False) -> None:
        self.state_size, self._space = policy.state_size, policy.spaces.actions
        rollout = Rollout.zeros(1, rows, policy.spaces, state_size=policy.state_size)
        self._act = backend.act(Act(policy, rollout, greedy))
        self._observations, self._masks = rollout.observations[0].numpy(), rollout.masks[0].numpy()
        self._states, self._actions = rollout.states[1].numpy(), rollout.actions[0].numpy()

    def act(self, observations: Rows, masks: Flags, states: Floats, key: ActionKey) -> Rows:
        count = len(observations)
        self._observations[:count], self._masks[:count] = observations, masks
        self._states[:count] = states
        self._act(key, count)
        states[...] = self._states[:count]
        return self._space.for_env(self._actions[:count])


class EpsilonRandomPlayer:
    """Replaces each of another player's moves with a random one, with probability `epsilon`."""

    def __init__(self, player: Player, space: Actions, epsilon: float) -> None:
        self.state_size, self._player, self._space = player.state_size, player, space
        self._epsilon = epsilon

    def act(self, observations: Rows, masks: Flags, states: Floats, key: ActionKey) -> Rows:
        actions = self._player.act(observations, masks, states, key)
        random = np.random.default_rng(key)
        is_random = random.random((len(actions), 1)) < self._epsilon
        return np.where(is_random, random_actions(self._space, masks, random), actions)


def player_for(
    policy: Policy | None, space: Actions, backend: Backend, rows: int, greedy: bool = False
) -> Player:
    """None stands for random moves."""
    return RandomPlayer(space) if policy is None else NetworkPlayer(policy, backend, rows, greedy)
