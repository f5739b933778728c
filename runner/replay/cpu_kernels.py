"""Replay with the kernels of native/kernels/replay.cpp."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor

from runner.extension import native
from runner.replay.storage import Batch, Settings, Storage, Transitions


def _arrays(tensors: Storage | Batch | Transitions) -> dict[str, Any]:
    def array(tensor: Tensor) -> Any:  # numpy has no bfloat16
        return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()

    return {name: None if t is None else array(t) for name, t in vars(tensors).items()}


class CpuReplay:
    def __init__(self, storage: Storage, settings: Settings, pool: native.Pool) -> None:
        options = asdict(settings)
        if goal := options.pop("goals"):
            del goal["judge"]
        self._kernel = native.Replay(
            pool,
            native.ReplayStorage(**_arrays(storage)),
            native.ReplaySettings(**options, goal=goal and native.Goal(**goal)),
        )

    def inserting(self, new: Transitions) -> Callable[[], None]:
        return partial(self._kernel.insert, *_arrays(new).values())

    def sampling(self, batch: Batch, gather: bool) -> Callable[[], None]:
        arrays = _arrays(batch)
        indices, weights = arrays.pop("indices"), arrays.pop("weights")
        return self._kernel.sampling(
            indices, weights, native.ReplayBatch(**arrays) if gather else None
        )

    def prioritising(self, indices: Tensor, values: Tensor, errors: bool) -> Callable[[], None]:
        return self._kernel.prioritising(indices.numpy(), values.numpy(), errors)
