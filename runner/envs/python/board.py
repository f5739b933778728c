"""The arrays through which envs and the runner talk, in one block that processes can share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.envs.batch import Flags, Floats, Rows, Spaces

_ALIGNMENT = 64


@dataclass(frozen=True)
class Board:
    """The first axis is the env. `Envs.step` says what each holds."""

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
    def over(memory: Any, spaces: Spaces, count: int) -> "Board":
        arrays, offset = [], 0
        for shape, dtype, size in _layout(spaces, count):
            arrays.append(np.ndarray(shape, dtype, memory, offset))
            offset += size
        return Board(*arrays)

    def rows(self, first: int, count: int) -> "Board":
        return Board(*(array[first : first + count] for array in vars(self).values()))


def _layout(spaces: Spaces, count: int) -> list[tuple[tuple[int, ...], Any, int]]:
    seen, done = spaces.observations, spaces.actions
    rows: list[tuple[tuple[int, ...], Any]] = [((done.parts,), done.dtype)]
    rows += [((seen.size,), seen.dtype)] * 2 + [((done.mask_size,), np.bool_), ((), np.float32)]
    rows += [((), np.bool_)] * 4
    return [
        (
            (count, *row),
            dtype,
            -(-count * math.prod(row) * np.dtype(dtype).itemsize // _ALIGNMENT) * _ALIGNMENT,
        )
        for row, dtype in rows
    ]
