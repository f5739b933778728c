"""The arrays that Python envs read and write, in memory that workers can share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.envs.batch import Flags, Floats, Rows, Spaces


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
    to_move: Flags  # the agents that act next, in a turn-based env
    skipped: Flags  # the agents of the worlds that the next step leaves as they are

    @staticmethod
    def sizes(spaces: Spaces, count: int) -> list[int]:
        return [math.prod(shape) * dtype.itemsize for shape, dtype in _layout(spaces, count)]

    @staticmethod
    def over(memory: list[Any], spaces: Spaces, count: int) -> "Buffers":
        """`memory` has one block of bytes for each of `sizes`."""
        pairs = zip(_layout(spaces, count), memory, strict=True)
        return Buffers(*(np.ndarray(shape, dtype, block) for (shape, dtype), block in pairs))

    def rows(self, first: int, count: int) -> "Buffers":
        return Buffers(*(array[first : first + count] for array in vars(self).values()))


def _layout(spaces: Spaces, count: int) -> list[tuple[tuple[int, ...], np.dtype[Any]]]:
    """Returns the shape and dtype of each field of `Buffers`."""
    observations, actions, flag = spaces.observations, spaces.actions, np.dtype(np.bool_)
    return [
        ((count, actions.parts), actions.dtype),
        *[((count, observations.size), observations.dtype)] * 2,
        ((count, actions.mask_size), flag),
        ((count,), np.dtype(np.float32)),
        *[((count,), flag)] * 6,
    ]
