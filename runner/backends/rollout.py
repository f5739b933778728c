"""What collecting leaves behind."""

from dataclasses import dataclass

import torch
from torch import Tensor

from runner.devices.transfer import CPU, zeros
from runner.envs.batch import Spaces


@dataclass(frozen=True)
class Samples:
    """What a policy saw and did. The first axis is `time * env`, but for `states`."""

    observations: Tensor
    masks: Tensor
    actions: Tensor
    starts: Tensor
    states: Tensor  # [env, state], from before the first time


@dataclass(frozen=True)
class Rollout:
    """Each tensor is `[time, env]`. Observations and values have one time more, to bootstrap."""

    observations: Tensor  # [time + 1, env, feature], as the env gave them
    masks: Tensor  # [time, env, choice]; with no choice where the env has no mask
    actions: Tensor  # [time, env, part], as the policy chose them
    log_probs: Tensor  # where the policy gives odds
    values: Tensor
    rewards: Tensor  # as the env gave them
    terminated: Tensor
    truncated: Tensor
    starts: Tensor  # an episode ended in the step before, within this rollout
    idle: Tensor  # no step was played: see `Envs.idle`
    unfinished: Tensor  # and `Envs.unfinished`
    final_values: Tensor  # of the final observation where truncated, and 0 elsewhere
    states: Tensor  # [2, env, state]: a recurrent policy's, before and after; the next goes on
    # For replay, and otherwise of no width: what each step led to. After an end, those are the
    # final observation and, since an env gives none there, the step's own mask.
    next_observations: Tensor
    next_masks: Tensor

    @staticmethod
    def zeros(
        horizon: int,
        envs: int,
        spaces: Spaces,
        device: torch.device = CPU,
        state_size: int = 0,
        sequels: bool = False,
    ) -> "Rollout":
        def steps(*width: int, dtype: str = "float32", times: int = horizon) -> Tensor:
            return zeros((times, envs, *width), getattr(torch, dtype), device)

        seen, done = spaces.observations, spaces.actions
        return Rollout(
            observations=steps(seen.size, dtype=seen.dtype.name, times=horizon + 1),
            masks=steps(done.mask_size, dtype="bool"),
            actions=steps(done.parts, dtype=done.dtype.name),
            log_probs=steps(),
            values=steps(times=horizon + 1),
            rewards=steps(),
            terminated=steps(dtype="bool"),
            truncated=steps(dtype="bool"),
            starts=steps(dtype="bool"),
            idle=steps(dtype="bool"),
            unfinished=steps(dtype="bool"),
            final_values=steps(),
            states=steps(state_size, times=2),
            next_observations=steps(sequels * seen.size, dtype=seen.dtype.name),
            next_masks=steps(sequels * done.mask_size, dtype="bool"),
        )

    @staticmethod
    def memory(horizon: int, envs: int, spaces: Spaces, state_size: int) -> int:
        seen, done = spaces.observations, spaces.actions
        step = seen.size * seen.dtype.itemsize + done.mask_size + 8 * done.parts + 21
        return envs * ((horizon + 1) * step + 8 * state_size)

    @property
    def sequels(self) -> bool:
        return self.next_observations.shape[2] > 0

    def samples(self) -> Samples:
        steps = (self.observations[:-1], self.masks, self.actions, self.starts)
        observations, masks, actions, starts = (tensor.flatten(0, 1) for tensor in steps)
        return Samples(observations, masks, actions, starts, self.states[0])

    def tensors(self) -> list[Tensor]:
        return list(vars(self).values())

    def counterpart(self, device: torch.device) -> "Rollout":
        """An empty one on `device`, to be copied into this one."""
        return Rollout(*(zeros(t.shape, t.dtype, device, t.device) for t in self.tensors()))
