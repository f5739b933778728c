"""What collecting leaves behind."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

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
    def zeros(horizon: int, envs: int, spaces: Spaces, device: torch.device) -> "Rollout":
        def steps(dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(horizon, envs, dtype=dtype, device=device)

        # numpy asks Linux for huge pages and torch does not; the fit reads these rows at random.
        observations = np.full((horizon + 1, envs, spaces.observation_size), 0, np.float32)
        return Rollout(
            observations=torch.from_numpy(observations).to(device),
            actions=steps(torch.int64),
            log_probs=steps(),
            values=torch.zeros(horizon + 1, envs, device=device),
            rewards=steps(),
            terminated=steps(torch.bool),
            truncated=steps(torch.bool),
            final_values=steps(),
        )

    @staticmethod
    def memory(horizon: int, envs: int, spaces: Spaces) -> int:
        return (horizon + 1) * envs * (4 * spaces.observation_size + 26)
