"""Collecting, one step at a time. The twin is native/kernels/collect.cpp."""

import numpy as np
import torch

from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.extension import native
from runner.policies.categorical import Categorical

_FROM_ENVS = ("rewards", "terminated", "truncated")


class EagerCollect:
    def __init__(self, step: Collect) -> None:
        self._step = step
        self._horizon, count = step.rollout.actions.shape
        self._device = step.rollout.actions.device
        # Envs write to the host. On the CPU that is the rollout itself, and the copies are no-ops.
        self._host = step.rollout
        if self._device.type != "cpu":
            self._host = Rollout.zeros(self._horizon, count, step.envs.spaces, torch.device("cpu"))
        self._uniforms = torch.empty(self._horizon, count)
        self._final = np.empty((count, step.envs.spaces.observation_size), np.float32)

    @torch.no_grad()
    def __call__(self, first_step: int) -> None:
        policy, envs, rollout = self._step.policy, self._step.envs, self._step.rollout
        observations = self._host.observations.numpy()
        rewards, terminated, truncated = (getattr(self._host, name).numpy() for name in _FROM_ENVS)
        # The same numbers as the fused path's, so that the two can be compared step for step.
        native.action_uniforms(envs.seed, envs.first_index, first_step, self._uniforms.numpy())
        uniforms = self._uniforms.to(self._device)
        final_observations = []

        envs.observe(observations[0])
        for t in range(self._horizon + 1):
            seen = rollout.observations[t].copy_(self._host.observations[t])
            logits, rollout.values[t] = policy(seen)
            if t == self._horizon:
                break
            choice = Categorical(logits)
            actions = choice.likeliest() if self._step.greedy else choice.sample(uniforms[t])
            rollout.actions[t], rollout.log_probs[t] = actions, choice.log_prob(actions)
            envs.step(
                actions.cpu().numpy(),
                observations[t + 1],
                rewards[t],
                terminated[t],
                truncated[t],
                self._final,
            )
            final_observations.append(self._final[truncated[t]])

        for name in _FROM_ENVS:
            getattr(rollout, name).copy_(getattr(self._host, name))
        rollout.final_values.zero_()
        if truncated.any():
            final = torch.from_numpy(np.concatenate(final_observations)).to(self._device)
            places = torch.from_numpy(np.flatnonzero(truncated)).to(self._device)
            rollout.final_values.view(-1).index_copy_(0, places, policy(final)[1])
