"""The interface to a GPU, which cuda.py implements and the tests simulate."""

import ctypes
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch

from runner.extension import INCLUDE

# Takes a kernel's name, its thread count, and a pointer to each of its arguments.
Launcher = Callable[[str, int, "ctypes.Array[ctypes.c_void_p]"], None]


class GpuError(Exception):
    """A GPU feature is unavailable. The run continues without it."""


@dataclass(frozen=True)
class Unit:
    """A compilation unit: one file of native/gpu."""

    name: str
    header: Path | None = None  # an env's header, which is included first
    header_digest: str = ""  # of a user's header and everything that it includes
    defines: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        return INCLUDE / "gpu" / f"{self.name}.hpp"


class Gpu(Protocol):
    device: torch.device

    def load(self, unit: Unit) -> Launcher:
        """Compiles and loads the unit. Its kernels run on torch's current stream."""

    def side_stream(self) -> AbstractContextManager[None]:
        """Runs the block on a stream that allows capture, in order with all other work."""

    def capture(self, run: Callable[[], None]) -> Callable[[], None]:
        """Records the device work of `run` as a graph, without running it."""


@functools.cache
def _cuda(device: torch.device) -> Gpu:
    from runner.devices.gpu.cuda import Cuda  # A CPU run never imports it.

    return Cuda(device)


KINDS: dict[str, Callable[[torch.device], Gpu]] = {"cuda": _cuda}


def find_gpu(device: torch.device) -> Gpu:
    if device.type not in KINDS:
        raise GpuError("the kernels need a CPU or CUDA")
    return KINDS[device.type](device)
