"""Steps C++ envs on a GPU, with the kernels of native/gpu/envs.hpp.

The GPU only borrows the envs' state. Any use of the host's envs copies the state back first, so
checkpoints, episode totals and the fallback to the CPU need no GPU code.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from runner.devices.gpu.interface import Gpu, Unit
from runner.devices.gpu.launch import Launch
from runner.envs.native import EnvConfig, NativeEnvs
from runner.extension import INCLUDE


def unit_of(config: EnvConfig) -> Unit:
    kind = config.kind()
    return Unit(
        "envs",
        Path(config.header) if config.header else INCLUDE / "envs" / f"{config.name}.hpp",
        Path(config.library).stem,  # a library is named by its sources' digest
        (f"STATE_BYTES={kind.state_bytes}", f"PARAMS_BYTES={len(kind.params)}"),
    )


def _bytes(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(array.view(np.uint8))


class GpuEnvs:
    def __init__(self, envs: NativeEnvs, gpu: Gpu) -> None:
        self._envs = envs
        self._state = {
            name: _bytes(array).to(gpu.device, copy=True) for name, array in envs.state().items()
        }
        self._worlds, self._totals_stride = envs.state()["totals"].shape
        space, params = envs.spaces.actions, np.frombuffer(envs.config.kind().params, np.uint8)
        self.stuck = torch.zeros((), dtype=torch.bool, device=gpu.device)  # a mask has been empty
        shared = {"params": torch.tensor(params).to(gpu.device), "states": self._state["states"]}
        self._launch = partial(Launch, gpu, unit_of(envs.config), **shared, stuck=self.stuck)
        dtype = getattr(torch, space.dtype.name)
        self._env_actions = torch.zeros(envs.count, space.parts, dtype=dtype, device=gpu.device)

    def borrow(self) -> None:
        """Copies the state to the GPU, unless it is still there."""
        if self._envs.copy_from_gpu != self._give_back:
            for name, array in self._envs.state().items():
                self._state[name].copy_(_bytes(array))
            self._envs.copy_from_gpu = self._give_back

    def _give_back(self, arrays: dict[str, NDArray[Any]]) -> None:
        for name, array in arrays.items():
            _bytes(array).copy_(self._state[name])

    def observing(self, observations: Tensor, masks: Tensor) -> Launch:
        return self._launch("observe_envs", self._worlds, observations=observations, masks=masks)

    def stepping(self, **rows: Tensor) -> Launch:
        """Binds a step that reads `actions`, and writes the results and the next `masks`."""
        envs = self._envs
        return self._launch(
            "step_envs",
            self._worlds,
            totals=self._state["totals"],
            totals_stride=self._totals_stride,
            seed=envs.seed,
            first_index=envs.first_index,
            first_episodes_only=envs.first_episodes_only,
            given=self._env_actions,
            **rows,
        )
