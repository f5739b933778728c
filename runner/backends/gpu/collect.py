"""Collects a whole rollout on the GPU. It computes what eager/collect.py does."""

import torch

from runner.backends.eager.collect import bootstrap_values, select_actions
from runner.backends.gpu.envs import GpuEnvs
from runner.backends.gpu.functions import GpuDraws
from runner.backends.steps import Collect
from runner.devices.compute import Compute
from runner.devices.gpu.interface import Gpu
from runner.envs.native import NativeEnvs

_MAX_CHUNK = 2**23  # observation values in one forward pass over the final observations


class GpuCollect:
    """Call `prepare`, and then `run`, which does the same work each time and can be captured."""

    def __init__(self, step: Collect, envs: NativeEnvs, compute: Compute, gpu: Gpu) -> None:
        self._step, self._compute, self._envs = step, compute, GpuEnvs(envs, gpu)
        rollout, horizon = step.rollout, len(step.rollout.actions)
        self._uniforms = torch.zeros_like(rollout.actions, dtype=torch.float32)
        self._draw = GpuDraws(gpu).action_uniforms(self._uniforms, envs.seed, envs.first_index)
        # These hold each episode's final observation, and the recurrent state after every step.
        self._finals = torch.zeros_like(rollout.observations[1:])
        self._states = rollout.states.new_zeros(horizon, *rollout.states.shape[1:])
        self._last_masks = torch.zeros_like(rollout.masks[0])
        masks = [*rollout.masks.unbind(), self._last_masks]
        self._observe = self._envs.observing(rollout.observations[0], masks[0])
        self._steps = [
            self._envs.stepping(
                actions=rollout.actions[t],
                rewards=rollout.rewards[t],
                terminated=rollout.terminated[t],
                truncated=rollout.truncated[t],
                final_observations=self._finals[t],
                observations=rollout.observations[t + 1],
                masks=masks[t + 1],
            )
            for t in range(horizon)
        ]
        self._faults = {
            "the action mask has no legal action": self._envs.stuck,
            "an observation is not finite": torch.zeros_like(self._envs.stuck),
            "a reward is not finite": torch.zeros_like(self._envs.stuck),
        }

    def prepare(self, first_step: int) -> None:
        self._envs.borrow()
        self._draw(first_step)

    @torch.no_grad()
    def run(self) -> None:
        policy, rollout = self._step.policy.eval(), self._step.rollout
        state = rollout.states[0].copy_(rollout.states[1])
        self._observe()
        for t, step_envs in enumerate(self._steps):
            inputs = (rollout.observations[t], state, rollout.masks[t], self._uniforms[t])
            *chosen, state = select_actions(self._step, self._compute, *inputs)
            rollout.actions[t], rollout.log_probs[t], rollout.values[t] = chosen
            step_envs()
            if policy.state_size:
                self._states[t] = state
                ended = rollout.terminated[t] | rollout.truncated[t]
                state = state.masked_fill(ended[:, None], 0)
        rollout.states[1] = state
        last = rollout.observations[-1]
        rollout.values[-1] = bootstrap_values(self._step, self._compute, last, state)
        self._finish()

    def _finish(self) -> None:
        rollout = self._step.rollout
        ended = rollout.terminated | rollout.truncated
        rollout.starts[1:] = ended[:-1]
        # Every row gets a value. Selecting the truncated ones would make a shape depend on data.
        size = len(self._finals[0]) * max(1, _MAX_CHUNK // self._finals[0].numel())
        tensors = (self._finals, self._states, rollout.final_values)
        chunks = (torch.split(tensor.flatten(0, 1), size) for tensor in tensors)
        for finals, states, values in zip(*chunks, strict=True):
            values.copy_(bootstrap_values(self._step, self._compute, finals, states))
        rollout.final_values.masked_fill_(~rollout.truncated, 0)
        if rollout.has_next_observations:
            ended = ended[..., None]
            next_masks = torch.cat([rollout.masks[1:], self._last_masks[None]])
            rollout.next_observations.copy_(self._finals.where(ended, rollout.observations[1:]))
            rollout.next_masks.copy_(rollout.masks.where(ended, next_masks))
        _, *flags = self._faults.values()
        for flag, values in zip(flags, (rollout.observations, rollout.rewards), strict=True):
            flag.logical_or_(~torch.stack(torch.aminmax(values)).isfinite().all())

    def fault(self) -> str | None:
        """Describes an env's fault, if any. This waits for the device."""
        found = next((fault for fault, flag in self._faults.items() if flag), None)
        return found and f"in the env {self._step.envs.name}, {found}"
