"""Collects a rollout with the policy on any device. The engine records `select_actions`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from runner import heartbeat
from runner.backends.draws import HostDraws
from runner.backends.rollout import Rollout
from runner.backends.steps import Act, ActionKey, Collect
from runner.devices.compute import PLAIN, Compute, compiled
from runner.devices.transfer import CPU, transfer
from runner.envs.batch import Envs, Flags, Rows
from runner.extension import native
from runner.notices import ignore_note
from runner.policies.distributions import ActionValues, Categorical, Gaussian, Mixed


def eager_collect(
    step: Collect, compute: Compute = PLAIN, notice: Callable[[str], None] = ignore_note
) -> "EnvLoop":
    policy = EagerPolicyRunner(step, compute, notice)
    return EnvLoop(step.envs, policy.host, policy)


@torch.no_grad()
def eager_act(step: Act, key: ActionKey, count: int) -> None:
    rollout, state = step.rollout, step.rollout.states[1, :count]
    uniforms = torch.zeros(1, count, rollout.actions.shape[2])
    native.action_uniforms(*key, uniforms.numpy())
    step.policy.eval()
    inputs = rollout.observations[0, :count], state, rollout.masks[0, :count], uniforms[0]
    rollout.actions[0, :count], _, _, state[...] = select_actions(step, PLAIN, *inputs)


def select_actions(
    step: Collect | Act,
    compute: Compute,
    observations: Tensor,
    state: Tensor,
    masks: Tensor,
    uniforms: Tensor,
) -> tuple[Tensor, ...]:
    """Returns the actions, their log-probabilities, the values and the next state."""
    outputs, values, state = compute.forward(step.policy, observations, state)
    choice = step.policy.choice(outputs, masks)
    actions = choice.likeliest() if step.greedy else choice.sample(uniforms)
    if isinstance(choice, Categorical | Gaussian | Mixed):
        return actions, choice.log_prob(actions), values, state
    if step.max_q:
        values = ActionValues(step.policy.spaces.actions, outputs, masks).highest()
    return actions, torch.zeros_like(values), values, state


def bootstrap_values(
    step: Collect, compute: Compute, observations: Tensor, state: Tensor
) -> Tensor:
    """Returns the values of observations on which the policy does not act."""
    outputs, values, _ = compute.forward(step.policy, observations, state)
    return ActionValues(step.policy.spaces.actions, outputs).highest() if step.max_q else values


class EagerPolicyRunner:
    def __init__(self, step: Collect, compute: Compute, notice: Callable[[str], None]) -> None:
        self._step, self._compute = step, compute
        self._select = compiled(partial(select_actions, step, compute), compute, notice)
        # Envs read and write the host's memory. On the CPU that is the rollout itself.
        self.host = step.rollout if compute.on_host else step.rollout.zeros_on(CPU)
        # The fused backend draws the same numbers, so the two can be compared step by step.
        self._uniforms = torch.zeros_like(step.rollout.actions, dtype=torch.float32)
        envs = step.envs
        self._draw = HostDraws().action_uniforms(self._uniforms, envs.seed, envs.first_index)
        self._state = step.rollout.states[0]
        self._truncations: list[tuple[Rows, Tensor]] = []  # final observations and states

    @torch.no_grad()
    def act(self, time: int, seed: int, first_index: int, first_step: int) -> None:
        """Writes this step's actions. When `time` is the horizon, it writes bootstrap values."""
        rollout, host = self._step.rollout, self.host
        if time == len(rollout.actions):
            self._finish()
            return
        if time == 0:
            self._draw(first_step)
            self._state, self._truncations = rollout.states[0].copy_(rollout.states[1]), []
            self._step.policy.eval()
        observations, masks = rollout.observations[time], rollout.masks[time]
        if host is not rollout:
            transfer([observations, masks], [host.observations[time], host.masks[time]])
        *chosen, self._state = self._select(observations, self._state, masks, self._uniforms[time])
        rollout.actions[time], rollout.log_probs[time], rollout.values[time] = chosen
        if host is not rollout:
            transfer([host.actions[time]], [rollout.actions[time]])

    def finish_step(self, time: int, final_observations: Rows) -> None:
        host, device = self.host, self._compute.device
        if len(truncated := np.flatnonzero(host.truncated.numpy()[time])):
            states = self._state.index_select(0, torch.from_numpy(truncated).to(device))
            self._truncations.append((final_observations[truncated], states))
        if self._step.policy.state_size:
            ended = (host.terminated[time] | host.truncated[time]).to(device)
            self._state = self._state.masked_fill(ended[:, None], 0)

    def _values(self, observations: Tensor, state: Tensor) -> Tensor:
        return bootstrap_values(self._step, self._compute, observations, state)

    def _finish(self) -> None:
        rollout, host, device = self._step.rollout, self.host, self._compute.device
        transfer(_env_outputs(rollout), _env_outputs(host))
        rollout.starts[1:] = rollout.terminated[:-1] | rollout.truncated[:-1]
        rollout.states[1] = self._state
        rollout.values[-1] = self._values(rollout.observations[-1], self._state)
        rollout.final_values.zero_()
        if self._truncations:
            observations, states = zip(*self._truncations, strict=True)
            final = torch.from_numpy(np.concatenate(observations)).to(device)
            rows = torch.from_numpy(np.flatnonzero(host.truncated.numpy())).to(device)
            values = self._values(final, torch.cat(states))
            rollout.final_values.view(-1).index_copy_(0, rows, values)


class EnvLoop:
    """The Python form of native/kernels/collect.cpp. `rollout` must be in host memory."""

    def __init__(
        self, envs: Envs, rollout: Rollout, policy: EagerPolicyRunner | native.Actor
    ) -> None:
        self._envs, self._rollout, self._policy = envs, rollout, policy
        self._final = np.zeros_like(rollout.observations[0].numpy())

    def __call__(self, first_step: int) -> None:
        envs, rollout, policy = self._envs, self._rollout, self._policy
        observations, masks, actions = (
            t.numpy() for t in (rollout.observations, rollout.masks, rollout.actions)
        )
        results = [t.numpy() for t in (rollout.rewards, rollout.terminated, rollout.truncated)]
        keys, space = (envs.seed, envs.first_index, first_step), envs.spaces.actions
        idle, unfinished = rollout.idle.numpy(), rollout.unfinished.numpy()
        has_next, masked = rollout.has_next_observations, space.masked

        envs.observe(observations[0])
        for t, (rewards, terminated, truncated) in enumerate(zip(*results, strict=True)):
            if masked:
                envs.mask(masks[t])
            policy.act(t, *keys)
            env_actions = space.for_env(actions[t])
            envs.step(env_actions, observations[t + 1], rewards, terminated, truncated, self._final)
            if envs.idle is not None:
                idle[t], unfinished[t] = envs.idle, envs.unfinished
            if has_next:
                self._store_next(t, terminated | truncated)
            policy.finish_step(t, self._final)
            heartbeat.beat()
        policy.act(len(actions), *keys)

    def _store_next(self, time: int, ended: Flags) -> None:
        rollout = self._rollout
        observations, masks = rollout.next_observations.numpy(), rollout.next_masks.numpy()
        observations[time] = rollout.observations.numpy()[time + 1]
        observations[time, ended] = self._final[ended]
        if self._envs.spaces.actions.masked:
            self._envs.mask(masks[time])
            masks[time, ended] = rollout.masks.numpy()[time, ended]


def _env_outputs(rollout: Rollout) -> list[Tensor]:
    flags = [rollout.terminated, rollout.truncated, rollout.idle, rollout.unfinished]
    for_replay = [rollout.next_observations, rollout.next_masks]
    return [rollout.observations[-1], rollout.rewards, *flags, *for_replay]
