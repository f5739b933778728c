"""A kernel that is bound to its arguments."""

import ctypes
from collections.abc import Callable, Sequence

from torch import Tensor

from runner.devices.gpu import watch
from runner.devices.gpu.signatures import signatures
from runner.devices.gpu.unit import Gpu, Unit


class Launch:
    """Names, types and devices are checked here. The caller answers for the tensors' sizes."""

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
        vars(self._pointers)["targets"] = packed  # which live as long as the pointers do

    def __call__(self) -> None:
        watch.report(self._name, self._arguments, self._written)
        self._launcher(self._name, self._threads, self._pointers)


def in_turn(steps: Sequence[Callable[[], object]]) -> Callable[[], None]:
    def run() -> None:
        for step in steps:
            step()

    return run
