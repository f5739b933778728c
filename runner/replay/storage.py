"""A replay buffer's tensors: what it keeps, and what a sample fills."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from runner.devices.compute import Compute
from runner.devices.limits import usable_memory
from runner.envs.goals import Goals
from runner.errors import InputError
from runner.replay.tree import level_sizes

StorageName = Literal["float32", "bfloat16", "uint8"]
Shapes = dict[str, tuple[tuple[int, ...], torch.dtype]]
MOST_PRIORITY = 1e28  # so that no sum overflows
_LINE = 64  # bytes


@dataclass(frozen=True)
class Storage:
    """Transitions lie in a ring, a step of each env in turn: the first axis is `time * env`."""

    observations: Tensor
    next_observations: Tensor
    actions: Tensor
    next_masks: Tensor
    rewards: Tensor
    terminated: Tensor
    ended: Tensor  # terminated or truncated
    episodes: Tensor  # an id for each transition's episode
    playing: Tensor  # [env]: the id of its next transition's
    tree: Tensor  # of priorities
    largest: Tensor  # priority so far
    beta: Tensor
    inserted: Tensor  # ever
    rejected: Tensor  # priorities
    key: Tensor  # of the random numbers


@dataclass(frozen=True)
class Batch:
    """The first axis is the sample. A value's target is `returns + discounts * V(next)`."""

    indices: Tensor
    weights: Tensor  # for importance sampling; the largest is 1
    observations: Tensor  # float32, however they are stored
    actions: Tensor
    returns: Tensor  # the discounted rewards of up to `n_step` steps
    discounts: Tensor  # gamma to the steps that were taken; 0 after a termination
    next_observations: Tensor  # after those steps
    next_masks: Tensor


@dataclass(frozen=True)
class Transitions:
    """To be inserted: `[time * env]`, and flat in any further axes."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor
    terminated: Tensor
    truncated: Tensor
    next_masks: Tensor | None
    idle: Tensor | None


@dataclass(frozen=True)
class Rules:
    alpha: float
    epsilon: float
    gamma: float
    n_step: int
    goals: Goals | None
    final_goal: bool
    relabelled: float


@dataclass(frozen=True)
class Layout:
    capacity: int
    envs: int
    features: int
    storage: StorageName
    parts: int
    action_dtype: torch.dtype
    choices: int  # in a mask
    max_batch_size: int

    def kept(self) -> Shapes:
        rows, seen = self.capacity, getattr(torch, self.storage)
        return {
            **dict.fromkeys(("observations", "next_observations"), ((rows, self.features), seen)),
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

    def sampled(self) -> Shapes:
        rows = self.max_batch_size
        seen = ((rows, self.features), torch.float32)
        return {
            "indices": ((rows,), torch.int64),
            **dict.fromkeys(("weights", "returns", "discounts"), ((rows,), torch.float32)),
            **dict.fromkeys(("observations", "next_observations"), seen),
            "actions": ((rows, self.parts), self.action_dtype),
            "next_masks": ((rows, self.choices), torch.bool),
        }

    @property
    def nbytes(self) -> int:
        shapes = (*self.kept().values(), *self.sampled().values())
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in shapes)

    def require_room(self, device: torch.device | None, budget: float | None) -> None:
        """Within the budget, and within what is free on the device."""
        free = math.inf if device is None else Compute(device).free_memory() or usable_memory()
        room = min(free, budget or math.inf)
        if self.nbytes <= room:
            return
        times = 0
        for bit in reversed(range((self.capacity // self.envs).bit_length())):
            more = times + 2**bit
            times = more if replace(self, capacity=more * self.envs).nbytes <= room else times
        limit = (
            f"{_size(room)} are free on {device}"
            if room == free
            else f"the budget is {_size(room)}"
        )
        fits = f"A capacity of {times * self.envs:,}" if times else "No capacity"
        raise InputError(
            f"a replay buffer of capacity {self.capacity:,} needs {_size(self.nbytes)}, "
            f"and {limit}. {fits} would fit"
            + ("; bfloat16 storage halves the observations." if self.storage == "float32" else ".")
        )


def _size(count: float) -> str:
    unit, name = (1e9, "GB") if count >= 1e9 else (1e6, "MB") if count >= 1e6 else (1e3, "kB")
    return f"{count / unit:,.1f} {name}"


def allocate(shapes: Shapes, device: torch.device) -> dict[str, Tensor]:
    """On the host they share one block, each from the start of a cache line.

    For a large block numpy asks Linux for huge pages, and takes each only when it is first written.
    """
    sizes = {name: math.prod(shape) * dtype.itemsize for name, (shape, dtype) in shapes.items()}
    on_host = device.type == "cpu"
    block = np.zeros(on_host * sum(size + _LINE for size in sizes.values()), np.uint8)
    tensors = {}
    for name, (shape, dtype) in shapes.items():
        if on_host and sizes[name]:
            start = -block.ctypes.data % _LINE
            own, block = block[start : start + sizes[name]], block[start + sizes[name] :]
            tensors[name] = torch.from_numpy(own).view(dtype).view(shape)
        else:
            tensors[name] = torch.zeros(shape, dtype=dtype, device=device)
    return tensors
