"""Collecting, one step at a time. The twin is native/kernels/collect.cpp."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from runner.backends.steps import Collect
from runner.devices.compute import PLAIN, Compiled, Compute
from runner.devices.transfer import CPU, transfer
from runner.extension import native
from runner.notices import unsaid
from runner.policies.categorical import Categorical


class EagerCollect:
    def __init__(
        self, step: Collect, compute: Compute = PLAIN, notice: Callable[[str], None] = unsaid
    ) -> None:
        self._step = step
        self._compute = compute
        self._act = Compiled(self._choose, compute, notice)
        # Envs read and write the host's memory. On the CPU that is the rollout itself.
        self._host = step.rollout if compute.on_host else step.rollout.counterpart(CPU)
        self._uniforms = torch.empty(step.rollout.actions.shape)
        self._final = np.empty(step.rollout.observations.shape[1:], np.float32)

    def _choose(self, observations: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, values = self._compute.forward(self._step.policy, observations)
        choice = Categorical(logits)
        actions = choice.likeliest() if self._step.greedy else choice.sample(uniforms)
        return actions, choice.log_prob(actions), values

    def _values(self, observations: Tensor) -> Tensor:
        return self._compute.forward(self._step.policy, observations)[1]

    def _play(self, t: int, uniforms: Tensor) -> None:
        rollout, host = self._step.rollout, self._host
        if host is not rollout:
            transfer([rollout.observations[t]], [host.observations[t]])
        chosen = self._act.use(lambda choose: choose(rollout.observations[t], uniforms))
        rollout.actions[t], rollout.log_probs[t], rollout.values[t] = chosen
        if host is not rollout:
            transfer([host.actions[t]], [rollout.actions[t]])

    @torch.no_grad()
    def __call__(self, first_step: int) -> None:
        envs, rollout, host = self._step.envs, self._step.rollout, self._host
        device = self._compute.device
        observations, actions = host.observations.numpy(), host.actions.numpy()
        results = (host.rewards, host.terminated, host.truncated)
        rewards, terminated, truncated = (tensor.numpy() for tensor in results)
        # The same numbers as the fused path's, so that the two can be compared step for step.
        native.action_uniforms(envs.seed, envs.first_index, first_step, self._uniforms.numpy())
        finals = []

        envs.observe(observations[0])
        for t, uniforms in enumerate(self._uniforms.to(device)):
            self._play(t, uniforms)
            envs.step(
                actions[t],
                observations[t + 1],
                rewards[t],
                terminated[t],
                truncated[t],
                self._final,
            )
            finals.append(self._final[truncated[t]])

        transfer(
            (rollout.observations[-1], rollout.rewards, rollout.terminated, rollout.truncated),
            (host.observations[-1], *results),
        )
        rollout.values[-1] = self._values(rollout.observations[-1])
        rollout.final_values.zero_()
        if truncated.any():
            final = torch.from_numpy(np.concatenate(finals)).to(device)
            places = torch.from_numpy(np.flatnonzero(truncated)).to(device)
            rollout.final_values.view(-1).index_copy_(0, places, self._values(final))
