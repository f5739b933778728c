"""What is compiled for a GPU, and what the runner needs of one."""

import ctypes
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch

from runner.extension import INCLUDE

# Of a kernel's name, its threads, and a pointer to each of its arguments.
Launcher = Callable[[str, int, "ctypes.Array[ctypes.c_void_p]"], None]


class GpuError(Exception):
    """Why a GPU cannot do something. A run then goes on without it."""


@dataclass(frozen=True)
class Unit:
    """A file of native/gpu."""

    name: str
    first: Path | None = None  # a header that is included before it
    first_digest: str = ""  # of that and all that it includes, where it is not one of ours
    defines: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        return INCLUDE / "gpu" / f"{self.name}.hpp"


class Gpu(Protocol):
    device: torch.device

    def load(self, unit: Unit) -> Launcher:
        """Its launches join torch's current stream."""

    def aside(self) -> AbstractContextManager[None]:
        """Work in the block is where a capture can be made, and keeps its order with the rest."""

    def capture(self, run: Callable[[], None]) -> Callable[[], None]:
        """Inside `aside`. What `run` gives the device is recorded, and not carried out."""
