"""From a torch device to its `Gpu`."""

import functools
from collections.abc import Callable

import torch

from runner.devices.gpu.unit import Gpu, GpuError


def _cuda(device: torch.device) -> Gpu:
    from runner.devices.gpu.cuda import Cuda  # late: a run on the CPU needs none of it

    return Cuda(device)


KINDS: dict[str, Callable[[torch.device], Gpu]] = {"cuda": _cuda}


def find_gpu(device: torch.device) -> Gpu:
    if device.type not in KINDS:
        raise GpuError("the kernels need a CPU or CUDA")
    return _one_each(KINDS[device.type], device)


@functools.cache
def _one_each(kind: Callable[[torch.device], Gpu], device: torch.device) -> Gpu:
    return kind(device)
