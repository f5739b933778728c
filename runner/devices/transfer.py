"""Copies between devices. Each copy is complete when its function returns."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
_CACHE_LINE = 64
Module = TypeVar("Module", bound=nn.Module)


def zeros(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device, partner: torch.device = CPU
) -> Tensor:
    """`partner` is the device that this tensor will be copied to or from."""
    if device.type != "cpu":
        return torch.zeros(shape, dtype=dtype, device=device)
    if partner.type == "cuda":
        return torch.zeros(shape, dtype=dtype, device=CPU, pin_memory=True)
    # numpy asks Linux for huge pages and torch does not; minibatches read at random.
    memory = np.full(math.prod(shape) * dtype.itemsize + _CACHE_LINE, 0, np.uint8)
    aligned = memory[-memory.ctypes.data % _CACHE_LINE :][: len(memory) - _CACHE_LINE]
    numpy_dtype = torch.empty(0, dtype=dtype, device=CPU).numpy().dtype
    return torch.from_numpy(aligned.view(numpy_dtype).reshape(shape))


def transfer(targets: Iterable[Tensor], sources: Iterable[Tensor]) -> None:
    """CUDA copies are queued and awaited together. On other devices that is not safe."""
    queued_on = set()
    for target, source in zip(targets, sources, strict=True):
        if target is source or not target.numel():
            continue
        queue = {target.device.type, source.device.type} == {"cpu", "cuda"}
        target.copy_(source, non_blocking=queue)
        if queue:
            queued_on.add(target.device if source.device.type == "cpu" else source.device)
    for device in queued_on:
        torch.cuda.current_stream(device).synchronize()


def _state(module: nn.Module) -> list[Tensor]:
    """Returns the tensors that acting reads. Integer buffers are only training's counters."""
    return [t for t in (*module.parameters(), *module.buffers()) if t.is_floating_point()]


class DetachOnCopy(TorchFunctionMode):
    """Lets `copy.deepcopy` copy a module that keeps an output, which is not a leaf tensor."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


class Replica(Generic[Module]):
    """A copy of a module, without gradients, on any device."""

    def __init__(self, source: Module, device: torch.device) -> None:
        self._sources = _state(source)
        with DetachOnCopy():
            self.module = copy.deepcopy(source).requires_grad_(False).to(device)
        self.module.zero_grad()
        sizes = [tensor.numel() for tensor in self._sources]
        self.flat = zeros([sum(sizes)], torch.float32, device, self._sources[0].device)
        for tensor, piece in zip(_state(self.module), torch.split(self.flat, sizes), strict=True):
            tensor.data = piece.view(tensor.shape)
        self.refresh()

    @torch.no_grad()
    def refresh(self) -> None:
        transfer([self.flat], [torch.cat([tensor.flatten() for tensor in self._sources])])
