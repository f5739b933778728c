"""Binds a GPU kernel to its arguments, which are checked against its C++ signature."""

import ctypes
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from runner.devices.gpu import op_trace
from runner.devices.gpu.interface import Gpu, Unit

_SCALARS: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "int": ctypes.c_int32,
    "u32": ctypes.c_uint32,
    "i64": ctypes.c_int64,
    "u64": ctypes.c_uint64,
    "float": ctypes.c_float,
}
_ELEMENTS = {"bool": torch.bool, "i64": torch.int64, "float": torch.float32, "void": None}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    pointer: bool
    written: bool

    @property
    def c_type(self) -> Any:
        return ctypes.c_void_p if self.pointer else _SCALARS[self.type]

    def packed(self, value: Tensor | float, device: torch.device) -> Any:
        if not self.pointer:
            if isinstance(value, Tensor) or (self.type != "float" and value != int(value)):
                raise TypeError(f"{self.name} must be a plain {self.type}")
            packed = self.c_type(value)
            if self.type != "float" and packed.value != value:
                raise TypeError(f"{self.name}={value} does not fit in {self.type}")
            return packed
        if not isinstance(value, Tensor) or value.device != device or not value.is_contiguous():
            raise TypeError(f"{self.name} must be a contiguous tensor on {device}")
        if _ELEMENTS[self.type] not in (value.dtype, None):
            raise TypeError(f"{self.name} must hold {self.type}, not {value.dtype}")
        return self.c_type(value.data_ptr())


@functools.cache
def signatures(source: Path) -> dict[str, list[Parameter]]:
    def parameter(text: str) -> Parameter:
        *constant, kind, name = text.split()
        pointer = kind.endswith("*")
        return Parameter(name, kind.rstrip("*"), pointer, pointer and not constant)

    kernels = re.findall(r"^RUNNER_KERNEL (\w+)\((.*?)\)", source.read_text("utf-8"), re.M | re.S)
    return {name: [*map(parameter, parameters.split(","))] for name, parameters in kernels}


class Launch:
    """Checks names, types and devices. The caller is responsible for the tensors' sizes."""

    def __init__(
        self, gpu: Gpu, unit: Unit, name: str, threads: int, /, **arguments: Tensor | float
    ) -> None:
        arguments["threads"] = threads
        parameters = signatures(unit.path)[name]
        if unmatched := arguments.keys() ^ {parameter.name for parameter in parameters}:
            raise TypeError(f"the kernel {name} and its launch differ in {min(unmatched)}")
        self._launcher, self._name, self._threads = gpu.load(unit), name, threads
        self._arguments = [arguments[parameter.name] for parameter in parameters]
        self._written = [arguments[parameter.name] for parameter in parameters if parameter.written]
        packed = [p.packed(arguments[p.name], gpu.device) for p in parameters]
        self._pointers = (ctypes.c_void_p * len(packed))(*map(ctypes.addressof, packed))
        vars(self._pointers)["targets"] = packed  # This keeps the values alive.

    def __call__(self) -> None:
        op_trace.report(self._name, self._arguments, self._written)
        self._launcher(self._name, self._threads, self._pointers)


def in_turn(steps: Sequence[Callable[[], object]]) -> Callable[[], None]:
    def run() -> None:
        for step in steps:
            step()

    return run
