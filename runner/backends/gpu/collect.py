"""A whole rollout with no host in it. The twin is runner/backends/eager/act.py with `Stepwise`."""

import torch

from runner.backends.eager.act import choose
from runner.backends.gpu.envs import GpuEnvs
from runner.backends.gpu.functions import GpuDraws
from runner.backends.steps import Collect
from runner.devices.compute import Compute
from runner.devices.gpu.unit import Gpu
from runner.envs.native import NativeEnvs

_FINAL_VALUES = 2**23  # of observations that are valued at once, unless a single time has more


class GpuCollect:
    """`prepare` and then `play`, which is the same work each time, and so can be captured."""

    def __init__(self, step: Collect, envs: NativeEnvs, compute: Compute, gpu: Gpu) -> None:
        self._step, self._compute, self._envs = step, compute, GpuEnvs(envs, gpu)
        rollout, horizon = step.rollout, len(step.rollout.actions)
        self._uniforms = torch.zeros_like(rollout.actions, dtype=torch.float32)
        self._draw = GpuDraws(gpu).action_uniforms(self._uniforms, envs.seed, envs.first_index)
        # Where an episode ends, its last observation; and the policy's state after every step.
        self._finals = torch.zeros_like(rollout.observations[1:])
        self._states = rollout.states.new_zeros(horizon, *rollout.states.shape[1:])
        self._last_masks = torch.zeros_like(rollout.masks[0])
        masks = [*rollout.masks.unbind(), self._last_masks]
        self._observe = self._envs.observing(rollout.observations[0], masks[0])
        self._steps = [
            self._envs.stepping(
                **{
                    k: getattr(rollout, k)[t]
                    for k in ("actions", "rewards", "terminated", "truncated")
                },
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
    def play(self) -> None:
        policy, rollout = self._step.policy.eval(), self._step.rollout
        state = rollout.states[0].copy_(rollout.states[1])
        self._observe()
        for t, step_envs in enumerate(self._steps):
            seen = (rollout.observations[t], state, rollout.masks[t], self._uniforms[t])
            *chosen, state = choose(self._step, self._compute, *seen)
            rollout.actions[t], rollout.log_probs[t], rollout.values[t] = chosen
            step_envs()
            if policy.state_size:
                self._states[t] = state
                state = state.masked_fill(
                    (rollout.terminated[t] | rollout.truncated[t])[:, None], 0
                )
        rollout.states[1] = state
        rollout.values[-1] = self._compute.forward(policy, rollout.observations[-1], state)[1]
        self._finish()

    def _finish(self) -> None:
        rollout = self._step.rollout
        ended = rollout.terminated | rollout.truncated
        rollout.starts[1:] = ended[:-1]
        # All rows are valued, since picking the truncated ones would make a shape depend on values.
        size = len(self._finals[0]) * max(1, _FINAL_VALUES // self._finals[0].numel())
        rows = (
            torch.split(t.flatten(0, 1), size)
            for t in (self._finals, self._states, rollout.final_values)
        )
        for finals, states, values in zip(*rows, strict=True):
            values.copy_(self._compute.forward(self._step.policy, finals, states)[1])
        rollout.final_values.masked_fill_(~rollout.truncated, 0)
        if rollout.sequels:
            ended, later = ended[..., None], torch.cat([rollout.masks[1:], self._last_masks[None]])
            rollout.next_observations.copy_(self._finals.where(ended, rollout.observations[1:]))
            rollout.next_masks.copy_(rollout.masks.where(ended, later))
        _, *flags = self._faults.values()
        for flag, values in zip(flags, (rollout.observations, rollout.rewards), strict=True):
            flag.logical_or_(~torch.stack(torch.aminmax(values)).isfinite().all())

    def fault(self) -> str | None:
        """How the env has broken its contract, if it has. It waits for the device."""
        found = next((fault for fault, flag in self._faults.items() if flag), None)
        return found and f"in the env {self._step.envs.name}, {found}"
