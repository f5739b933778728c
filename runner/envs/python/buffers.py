"""The arrays that Python envs read and write, in one block that can be shared memory."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.envs.batch import Flags, Floats, Rows, Spaces

_ALIGNMENT = 64


@dataclass(frozen=True)
class Buffers:
    """The arrays of `Envs`. The first axis of each is the env."""

    actions: Rows
    observations: Rows
    final_observations: Rows
    masks: Flags
    rewards: Floats
    terminated: Flags
    truncated: Flags
    idle: Flags
    unfinished: Flags

    @staticmethod
    def size(spaces: Spaces, count: int) -> int:
        return sum(size for _, _, size in _layout(spaces, count))

    @staticmethod
    def over(memory: Any, spaces: Spaces, count: int) -> "Buffers":
        arrays, offset = [], 0
        for shape, dtype, size in _layout(spaces, count):
            arrays.append(np.ndarray(shape, dtype, memory, offset))
            offset += size
        return Buffers(*arrays)

    def rows(self, first: int, count: int) -> "Buffers":
        return Buffers(*(array[first : first + count] for array in vars(self).values()))


def _layout(spaces: Spaces, count: int) -> list[tuple[tuple[int, ...], Any, int]]:
    """Returns the shape, dtype and padded size in bytes of each field of `Buffers`."""
    observations, actions = spaces.observations, spaces.actions
    arrays: list[tuple[tuple[int, ...], Any]] = [((count, actions.parts), actions.dtype)]
    arrays += [((count, observations.size), observations.dtype)] * 2
    arrays += [((count, actions.mask_size), np.bool_), ((count,), np.float32)]
    arrays += [((count,), np.bool_)] * 4
    layout = []
    for shape, dtype in arrays:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        layout.append((shape, dtype, math.ceil(size / _ALIGNMENT) * _ALIGNMENT))
    return layout
