"""Chooses the instruction set, and shares the cores between the kernels and torch."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from runner.devices.spinning import spinning_only_alone
from runner.errors import InputError
from runner.extension import native

_SPIN_MICROSECONDS = 2000  # longer than Python takes between two kernels

# A forked child would wait forever for its parent's GNU OpenMP threads. So they are stopped before
# each fork, and both processes start new ones when torch needs them.
if sys.platform == "linux":
    with suppress(OSError, AttributeError):  # torch may be built with another OpenMP
        _stop_threads = ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD).omp_pause_resource_all
        os.register_at_fork(before=lambda: _stop_threads(1))  # 1 is omp_pause_soft


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def choose_instruction_set(name: str) -> str:
    usable = native.instruction_sets()
    if name not in ("auto", *usable):
        raise InputError(
            f"instruction_set={name} does not run on this CPU. These do: {', '.join(usable)}."
        )
    return usable[0] if name == "auto" else name


class Cores:
    """Only one of the two thread pools, ours or torch's, may spin on the cores at a time."""

    def __init__(self, threads: int, instruction_set: str, spare: int = 0) -> None:
        """The `spare` threads are for cores that have other work, and rest until `use_spare`."""
        self.threads, self._spare = threads, spare
        self.pool = native.Pool(threads + spare)
        self.engine = native.Engine(instruction_set, self.pool)
        self.use_spare(False)

    def use_spare(self, idle: bool) -> None:
        """Lets the kernels use the spare cores for as long as those are `idle`."""
        self.pool.set_resting(0 if idle else self._spare)

    @contextmanager
    def given_to(self, *, kernels: bool) -> Iterator[None]:
        self.pool.set_spin(_SPIN_MICROSECONDS if kernels else 0)
        try:
            threads = 1 if kernels else self.threads
            with torch_threads(threads), spinning_only_alone(threads):
                yield
        finally:
            self.pool.set_spin(0)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
