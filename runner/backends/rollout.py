"""The tensors that collecting a rollout fills."""

from dataclasses import dataclass

import torch
from torch import Tensor

from runner.devices.transfer import CPU, zeros
from runner.envs.batch import Spaces


@dataclass(frozen=True)
class Samples:
    """A rollout's policy inputs and actions, with `[time, env]` flattened into one axis."""

    observations: Tensor
    masks: Tensor
    actions: Tensor
    starts: Tensor
    states: Tensor  # [env, state]: the recurrent state before the first step


@dataclass(frozen=True)
class Rollout:
    """Each tensor starts with `[time, env]`. Observations and values have a bootstrap step too."""

    observations: Tensor  # [time + 1, env, feature], as the env gave them
    masks: Tensor  # [time, env, choice]; the last axis is empty if the env has no mask
    actions: Tensor  # [time, env, part], as the policy chose them
    log_probs: Tensor  # 0 unless the distribution is Categorical, Gaussian or Mixed
    values: Tensor
    rewards: Tensor  # as the env gave them
    terminated: Tensor
    truncated: Tensor
    starts: Tensor  # the previous step of this rollout ended an episode
    idle: Tensor  # the agent did not act: see `Envs.idle`
    unfinished: Tensor  # see `Envs.unfinished`
    final_values: Tensor  # of the final observation where truncated, and 0 elsewhere
    states: Tensor  # [2, env, state]: the recurrent state before and after the rollout
    # These two are for replay, and are empty unless `zeros` gets `sequels=True`. At an episode's
    # end they hold the final observation and, since the env gives no mask there, the step's own.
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

        observations, actions = spaces.observations, spaces.actions
        return Rollout(
            observations=steps(observations.size, dtype=observations.dtype.name, times=horizon + 1),
            masks=steps(actions.mask_size, dtype="bool"),
            actions=steps(actions.parts, dtype=actions.dtype.name),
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
            next_observations=steps(sequels * observations.size, dtype=observations.dtype.name),
            next_masks=steps(sequels * actions.mask_size, dtype="bool"),
        )

    @staticmethod
    def memory(horizon: int, envs: int, spaces: Spaces, state_size: int) -> int:
        observations, actions = spaces.observations, spaces.actions
        step = observations.size * observations.dtype.itemsize
        step += actions.mask_size + 8 * actions.parts + 21  # 21: the scalars and flags
        return envs * ((horizon + 1) * step + 8 * state_size)

    @property
    def has_next_observations(self) -> bool:
        return self.next_observations.shape[2] > 0

    def samples(self) -> Samples:
        steps = (self.observations[:-1], self.masks, self.actions, self.starts)
        observations, masks, actions, starts = (tensor.flatten(0, 1) for tensor in steps)
        return Samples(observations, masks, actions, starts, self.states[0])

    def tensors(self) -> list[Tensor]:
        return list(vars(self).values())

    def zeros_on(self, device: torch.device) -> "Rollout":
        return Rollout(*(zeros(t.shape, t.dtype, device, t.device) for t in self.tensors()))
