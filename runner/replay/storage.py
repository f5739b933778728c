"""A replay buffer's tensors, their shapes and their memory."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from rich.filesize import decimal
from torch import Tensor

from runner.devices.compute import Compute
from runner.devices.limits import usable_memory
from runner.envs.goals import Goals
from runner.errors import InputError
from runner.replay.sum_tree import level_sizes

StorageName = Literal["float32", "bfloat16", "uint8"]
Shapes = dict[str, tuple[tuple[int, ...], torch.dtype]]
MAX_PRIORITY = 1e28  # so that no sum overflows
_CACHE_LINE = 64  # bytes


@dataclass(frozen=True)
class Storage:
    """The first axis of the transitions is a ring, ordered `[time * env]`."""

    observations: Tensor
    next_observations: Tensor
    actions: Tensor
    next_masks: Tensor
    rewards: Tensor
    terminated: Tensor
    ended: Tensor  # terminated or truncated
    episodes: Tensor  # an id for each transition's episode
    playing: Tensor  # [env]: the id of each env's current episode
    tree: Tensor  # the sum tree of priorities
    largest: Tensor  # the largest priority so far
    beta: Tensor
    inserted: Tensor  # the number of transitions ever inserted
    rejected: Tensor  # the number of invalid priorities
    key: Tensor  # the random state


@dataclass(frozen=True)
class Batch:
    """A minibatch. The TD target of a value is `returns + discounts * V(next_observations)`."""

    indices: Tensor
    weights: Tensor  # for importance sampling; the largest is 1
    observations: Tensor  # float32, however they are stored
    actions: Tensor
    returns: Tensor  # the discounted rewards of up to `n_step` steps
    discounts: Tensor  # gamma ** (number of those steps); 0 after a termination
    next_observations: Tensor  # after those steps
    next_masks: Tensor


@dataclass(frozen=True)
class Transitions:
    """The rows to insert, each `[time * env]` or `[time * env, feature]`."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor
    terminated: Tensor
    truncated: Tensor
    next_masks: Tensor | None
    idle: Tensor | None


@dataclass(frozen=True)
class Settings:
    alpha: float
    epsilon: float
    gamma: float
    n_step: int
    goals: Goals | None
    final_goal: bool  # hindsight takes the episode's last achieved goal, and not a random later one
    relabelled: float  # the share of samples that get a hindsight goal


@dataclass(frozen=True)
class Layout:
    capacity: int
    envs: int
    features: int
    storage: StorageName
    parts: int
    action_dtype: torch.dtype
    choices: int  # the width of an action mask
    max_batch_size: int

    def storage_shapes(self) -> Shapes:
        rows = self.capacity
        observations = ((rows, self.features), getattr(torch, self.storage))
        return {
            **dict.fromkeys(("observations", "next_observations"), observations),
            "actions": ((rows, self.parts), self.action_dtype),
            "next_masks": ((rows, self.choices), torch.bool),
            "rewards": ((rows,), torch.float32),
            **dict.fromkeys(("terminated", "ended"), ((rows,), torch.bool)),
            "episodes": ((rows,), torch.int64),
            "playing": ((self.envs,), torch.int64),
            "tree": ((sum(level_sizes(rows)),), torch.float32),
            **dict.fromkeys(("largest", "beta"), ((), torch.float32)),
            **dict.fromkeys(("inserted", "rejected"), ((), torch.int64)),
            "key": ((3,), torch.int64),
        }

    def batch_shapes(self) -> Shapes:
        rows = self.max_batch_size
        observations = ((rows, self.features), torch.float32)
        return {
            "indices": ((rows,), torch.int64),
            **dict.fromkeys(("weights", "returns", "discounts"), ((rows,), torch.float32)),
            **dict.fromkeys(("observations", "next_observations"), observations),
            "actions": ((rows, self.parts), self.action_dtype),
            "next_masks": ((rows, self.choices), torch.bool),
        }

    @property
    def nbytes(self) -> int:
        shapes = (*self.storage_shapes().values(), *self.batch_shapes().values())
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in shapes)

    def require_room(self, device: torch.device | None, budget: float | None) -> None:
        """Refuses a buffer that exceeds `budget` or the device's free memory."""
        free = math.inf if device is None else Compute(device).free_memory() or usable_memory()
        room = min(free, budget or math.inf)
        if self.nbytes <= room:
            return
        capacities = range(self.envs, self.capacity, self.envs)
        fitting = bisect_right(capacities, room, key=lambda n: replace(self, capacity=n).nbytes)
        size = decimal(int(room))
        limit = f"{size} are free on {device}" if room == free else f"the budget is {size}"
        fits = f"A capacity of {fitting * self.envs:,}" if fitting else "No capacity"
        raise InputError(
            f"a replay buffer of capacity {self.capacity:,} needs {decimal(self.nbytes)}, "
            f"and {limit}. {fits} would fit"
            + ("; bfloat16 storage halves the observations." if self.storage == "float32" else ".")
        )


def allocate(shapes: Shapes, device: torch.device) -> dict[str, Tensor]:
    """Returns zeroed tensors. On the CPU they share one block, aligned to cache lines.

    For a large block numpy asks Linux for huge pages, which are allocated when first written.
    """
    sizes = {name: math.prod(shape) * dtype.itemsize for name, (shape, dtype) in shapes.items()}
    on_host = device.type == "cpu"
    block = np.zeros(on_host * sum(size + _CACHE_LINE for size in sizes.values()), np.uint8)
    tensors = {}
    for name, (shape, dtype) in shapes.items():
        if on_host and sizes[name]:
            start = -block.ctypes.data % _CACHE_LINE
            own, block = block[start : start + sizes[name]], block[start + sizes[name] :]
            tensors[name] = torch.from_numpy(own).view(dtype).view(shape)
        else:
            tensors[name] = torch.zeros(shape, dtype=dtype, device=device)
    return tensors
