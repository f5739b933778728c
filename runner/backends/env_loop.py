"""The rollout loop in Python. native/kernels/collect.cpp is the same loop in C++."""

from typing import Protocol

import numpy as np

from runner.backends.rollout import Rollout
from runner.envs.batch import Envs, Flags, Rows


class PolicyRunner(Protocol):
    def act(self, time: int, seed: int, first_index: int, first_step: int) -> None:
        """Writes this step's actions. When `time` is the horizon, it writes bootstrap values."""

    def finish_step(self, time: int, final_observations: Rows) -> None:
        """Handles the episodes that this step ended."""


class EnvLoop:
    """`rollout` must be in host memory, which the envs read and write."""

    def __init__(self, envs: Envs, rollout: Rollout, policy: PolicyRunner) -> None:
        self._envs, self._rollout, self._policy = envs, rollout, policy
        self._final = np.zeros_like(rollout.observations[0].numpy())

    def __call__(self, first_step: int) -> None:
        envs, rollout, policy = self._envs, self._rollout, self._policy
        observations, masks, actions = (
            t.numpy() for t in (rollout.observations, rollout.masks, rollout.actions)
        )
        results = [t.numpy() for t in (rollout.rewards, rollout.terminated, rollout.truncated)]
        keys, space = (envs.seed, envs.first_index, first_step), envs.spaces.actions

        envs.observe(observations[0])
        for t, (rewards, terminated, truncated) in enumerate(zip(*results, strict=True)):
            if space.masked:
                envs.mask(masks[t])
            policy.act(t, *keys)
            env_actions = space.for_env(actions[t])
            envs.step(env_actions, observations[t + 1], rewards, terminated, truncated, self._final)
            if envs.idle is not None:
                rollout.idle.numpy()[t], rollout.unfinished.numpy()[t] = envs.idle, envs.unfinished
            if rollout.has_next_observations:
                self._store_next(t, terminated | truncated)
            policy.finish_step(t, self._final)
        policy.act(len(actions), *keys)

    def _store_next(self, time: int, ended: Flags) -> None:
        rollout = self._rollout
        observations, masks = rollout.next_observations.numpy(), rollout.next_masks.numpy()
        observations[time] = rollout.observations.numpy()[time + 1]
        observations[time, ended] = self._final[ended]
        if self._envs.spaces.actions.masked:
            self._envs.mask(masks[time])
            masks[time, ended] = rollout.masks.numpy()[time, ended]
