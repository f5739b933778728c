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
from runner.policies.distributions import distribution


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
        self._final = np.empty_like(self._host.observations[0].numpy())

    def _choose(
        self, observations: Tensor, state: Tensor, masks: Tensor, uniforms: Tensor
    ) -> tuple[Tensor, ...]:
        outputs, values, state = self._compute.forward(self._step.policy, observations, state)
        choice = distribution(self._step.envs.spaces.actions, outputs, masks)
        actions = choice.likeliest() if self._step.greedy else choice.sample(uniforms)
        return actions, choice.log_prob(actions), values, state

    def _values(self, observations: Tensor, state: Tensor) -> Tensor:
        return self._compute.forward(self._step.policy, observations, state)[1]

    def _play(self, t: int, state: Tensor, uniforms: Tensor) -> Tensor:
        """Leaves the actions on the host, and returns the next state."""
        rollout, host = self._step.rollout, self._host
        observations, masks = rollout.observations[t], rollout.masks[t]
        if self._step.envs.spaces.actions.masked:
            self._step.envs.mask(host.masks[t].numpy())
        if host is not rollout:
            transfer([observations, masks], [host.observations[t], host.masks[t]])
        chosen = self._act.use(lambda choose: choose(observations, state, masks, uniforms))
        rollout.actions[t], rollout.log_probs[t], rollout.values[t], state = chosen
        if host is not rollout:
            transfer([host.actions[t]], [rollout.actions[t]])
        return state

    @torch.no_grad()
    def __call__(self, first_step: int) -> None:
        policy, envs, rollout, host = (
            self._step.policy,
            self._step.envs,
            self._step.rollout,
            self._host,
        )
        device = self._compute.device
        observations, actions = host.observations.numpy(), host.actions.numpy()
        results = (host.rewards, host.terminated, host.truncated)
        rewards, terminated, truncated = (tensor.numpy() for tensor in results)
        # The same numbers as the fused path's, so that the two can be compared step for step.
        native.action_uniforms(envs.seed, envs.first_index, first_step, self._uniforms.numpy())
        final_observations, final_states = [], []

        policy.eval()
        state = rollout.states[0].copy_(rollout.states[1])
        envs.observe(observations[0])
        for t, uniforms in enumerate(self._uniforms.to(device)):
            state = self._play(t, state, uniforms)
            envs.step(
                envs.spaces.actions.for_env(actions[t]),
                observations[t + 1],
                rewards[t],
                terminated[t],
                truncated[t],
                self._final,
            )
            if len(cut := np.flatnonzero(truncated[t])):
                final_observations.append(self._final[cut])
                final_states.append(state.index_select(0, torch.from_numpy(cut).to(device)))
            if policy.state_size:
                ended = torch.from_numpy(terminated[t] | truncated[t]).to(device)
                state = state.masked_fill(ended[:, None], 0)

        transfer(
            (rollout.observations[-1], rollout.rewards, rollout.terminated, rollout.truncated),
            (host.observations[-1], *results),
        )
        rollout.starts[1:] = rollout.terminated[:-1] | rollout.truncated[:-1]
        rollout.states[1] = state
        rollout.values[-1] = self._values(rollout.observations[-1], state)
        rollout.final_values.zero_()
        if final_observations:
            final = torch.from_numpy(np.concatenate(final_observations)).to(device)
            places = torch.from_numpy(np.flatnonzero(truncated)).to(device)
            values = self._values(final, torch.cat(final_states))
            rollout.final_values.view(-1).index_copy_(0, places, values)
