"""Collecting with Python between the steps. The twin is native/kernels/collect.cpp."""

from typing import Protocol

import numpy as np

from runner.backends.rollout import Rollout
from runner.envs.batch import Envs, Flags, Rows


class Acting(Protocol):
    """The policy's side of a rollout, in torch or fused."""

    def act(self, time: int, seed: int, first_index: int, first_step: int) -> None:
        """From that time's observations and masks to its actions; at the horizon, to values."""

    def settle(self, time: int, final_observations: Rows) -> None:
        """Takes in how that time's step ended."""


class Stepwise:
    """`rollout` is on the host, where envs read and write."""

    def __init__(self, envs: Envs, rollout: Rollout, acting: Acting) -> None:
        self._envs, self._rollout, self._acting = envs, rollout, acting
        self._final = np.zeros_like(rollout.observations[0].numpy())

    def __call__(self, first_step: int) -> None:
        envs, rollout, acting = self._envs, self._rollout, self._acting
        observations, masks, actions = (
            t.numpy() for t in (rollout.observations, rollout.masks, rollout.actions)
        )
        results = [t.numpy() for t in (rollout.rewards, rollout.terminated, rollout.truncated)]
        keys, space = (envs.seed, envs.first_index, first_step), envs.spaces.actions

        envs.observe(observations[0])
        for t, (rewards, terminated, truncated) in enumerate(zip(*results, strict=True)):
            if space.masked:
                envs.mask(masks[t])
            acting.act(t, *keys)
            envs.step(
                space.for_env(actions[t]),
                observations[t + 1],
                rewards,
                terminated,
                truncated,
                self._final,
            )
            if envs.idle is not None:
                rollout.idle.numpy()[t], rollout.unfinished.numpy()[t] = envs.idle, envs.unfinished
            if rollout.sequels:
                self._keep_sequels(t, terminated | truncated)
            acting.settle(t, self._final)
        acting.act(len(actions), *keys)

    def _keep_sequels(self, time: int, ended: Flags) -> None:
        rollout = self._rollout
        observations, masks = rollout.next_observations.numpy(), rollout.next_masks.numpy()
        observations[time] = rollout.observations.numpy()[time + 1]
        observations[time, ended] = self._final[ended]
        if self._envs.spaces.actions.masked:
            self._envs.mask(masks[time])
            masks[time, ended] = rollout.masks.numpy()[time, ended]
