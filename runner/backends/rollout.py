"""What collecting leaves behind."""

from dataclasses import dataclass

import torch
from torch import Tensor

from runner.devices.transfer import CPU, zeros
from runner.envs.batch import Spaces


@dataclass(frozen=True)
class Rollout:
    """Each tensor is `[time, env]`. Observations and values have one time more, to bootstrap."""

    observations: Tensor  # [time + 1, env, feature], as the env gave them
    actions: Tensor
    log_probs: Tensor
    values: Tensor
    rewards: Tensor  # as the env gave them
    terminated: Tensor
    truncated: Tensor
    final_values: Tensor  # of the final observation where truncated, and 0 elsewhere

    @staticmethod
    def zeros(horizon: int, envs: int, spaces: Spaces, device: torch.device = CPU) -> "Rollout":
        def steps(dtype: torch.dtype = torch.float32) -> Tensor:
            return zeros((horizon, envs), dtype, device)

        return Rollout(
            observations=zeros((horizon + 1, envs, spaces.observation_size), torch.float32, device),
            actions=steps(torch.int64),
            log_probs=steps(),
            values=zeros((horizon + 1, envs), torch.float32, device),
            rewards=steps(),
            terminated=steps(torch.bool),
            truncated=steps(torch.bool),
            final_values=steps(),
        )

    @staticmethod
    def memory(horizon: int, envs: int, spaces: Spaces) -> int:
        return (horizon + 1) * envs * (4 * spaces.observation_size + 26)

    def tensors(self) -> list[Tensor]:
        return list(vars(self).values())

    def counterpart(self, device: torch.device) -> "Rollout":
        """An empty one on `device`, to be copied into this one."""
        return Rollout(*(zeros(t.shape, t.dtype, device, t.device) for t in self.tensors()))
