"""The policy's side of a rollout, on any device. The engine records `choose`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from runner.backends.draws import HostDraws
from runner.backends.steps import Collect
from runner.backends.stepwise import Stepwise
from runner.devices.compute import PLAIN, Compiled, Compute
from runner.devices.transfer import CPU, transfer
from runner.envs.batch import Rows
from runner.notices import unsaid
from runner.policies.distributions import Categorical, Gaussian


def eager_collect(
    step: Collect, compute: Compute = PLAIN, notice: Callable[[str], None] = unsaid
) -> Stepwise:
    acting = EagerActing(step, compute, notice)
    return Stepwise(step.envs, acting.host, acting)


def choose(
    step: Collect,
    compute: Compute,
    observations: Tensor,
    state: Tensor,
    masks: Tensor,
    uniforms: Tensor,
) -> tuple[Tensor, ...]:
    """The actions, their log-probabilities, the values and the next state."""
    outputs, values, state = compute.forward(step.policy, observations, state)
    choice = step.policy.choice(outputs, masks)
    actions = choice.likeliest() if step.greedy else choice.sample(uniforms)
    if isinstance(choice, Categorical | Gaussian):
        return actions, choice.log_prob(actions), values, state
    return actions, torch.zeros_like(values), values, state


class EagerActing:
    """Meets `Acting`."""

    def __init__(self, step: Collect, compute: Compute, notice: Callable[[str], None]) -> None:
        self._step = step
        self._compute = compute
        self._choice = Compiled(partial(choose, step, compute), compute, notice)
        # Envs read and write the host's memory. On the CPU that is the rollout itself.
        self.host = step.rollout if compute.on_host else step.rollout.counterpart(CPU)
        # The same numbers as the fused path's, so that the two can be compared step for step.
        self._uniforms, envs = (
            torch.zeros_like(step.rollout.actions, dtype=torch.float32),
            step.envs,
        )
        self._draw = HostDraws().action_uniforms(self._uniforms, envs.seed, envs.first_index)
        self._state = step.rollout.states[0]
        self._finals: list[tuple[Rows, Tensor]] = []  # of truncated episodes: observations, states

    @torch.no_grad()
    def act(self, time: int, seed: int, first_index: int, first_step: int) -> None:
        rollout, host = self._step.rollout, self.host
        if time == len(rollout.actions):
            return self._finish()
        if time == 0:
            self._draw(first_step)
            self._state, self._finals = rollout.states[0].copy_(rollout.states[1]), []
            self._step.policy.eval()
        observations, masks = rollout.observations[time], rollout.masks[time]
        if host is not rollout:
            transfer([observations, masks], [host.observations[time], host.masks[time]])
        inputs = (observations, self._state, masks, self._uniforms[time])
        *chosen, self._state = self._choice.use(lambda function: function(*inputs))
        rollout.actions[time], rollout.log_probs[time], rollout.values[time] = chosen
        if host is not rollout:
            transfer([host.actions[time]], [rollout.actions[time]])
        return None

    def settle(self, time: int, final_observations: Rows) -> None:
        host, device = self.host, self._compute.device
        if len(cut := np.flatnonzero(host.truncated.numpy()[time])):
            states = self._state.index_select(0, torch.from_numpy(cut).to(device))
            self._finals.append((final_observations[cut], states))
        if self._step.policy.state_size:
            ended = (host.terminated[time] | host.truncated[time]).to(device)
            self._state = self._state.masked_fill(ended[:, None], 0)

    def _values(self, observations: Tensor, state: Tensor) -> Tensor:
        return self._compute.forward(self._step.policy, observations, state)[1]

    def _finish(self) -> None:
        rollout, host, device = self._step.rollout, self.host, self._compute.device
        there, here = (
            (
                side.observations[-1],
                side.rewards,
                side.terminated,
                side.truncated,
                side.idle,
                side.unfinished,
                side.next_observations,
                side.next_masks,
            )
            for side in (rollout, host)
        )
        transfer(there, here)
        rollout.starts[1:] = rollout.terminated[:-1] | rollout.truncated[:-1]
        rollout.states[1] = self._state
        rollout.values[-1] = self._values(rollout.observations[-1], self._state)
        rollout.final_values.zero_()
        if self._finals:
            observations, states = zip(*self._finals, strict=True)
            final = torch.from_numpy(np.concatenate(observations)).to(device)
            places = torch.from_numpy(np.flatnonzero(host.truncated.numpy())).to(device)
            rollout.final_values.view(-1).index_copy_(
                0, places, self._values(final, torch.cat(states))
            )
