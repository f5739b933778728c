"""Measures the CPU's peak rate of multiply-adds, to which the other figures are related."""

import platform
import time
from typing import Any

import torch

from runner import __version__
from runner.devices.cpu import Cores, choose_instruction_set, cpu_name
from runner.devices.limits import usable_cores

FORMAT_VERSION = 1
# Scaled seconds are seconds on a machine with this peak: two AVX2 cores at 2.9 GHz.
REFERENCE_PEAK = 185e9
_ROUNDS = 2_000_000  # a few milliseconds: short enough to find a moment with no other load
_TRIES = 8


class Peaks:
    """The best rate seen so far for each thread count.

    A low reading would inflate every share of the peak, so callers measure again between timings.
    """

    def __init__(self, thread_counts: list[int], instruction_set: str) -> None:
        self.best = dict.fromkeys(thread_counts, 0.0)
        self.instruction_set = instruction_set

    @staticmethod
    def of_all_cores() -> "Peaks":
        peaks = Peaks([usable_cores()], choose_instruction_set("auto"))
        peaks.measure()
        return peaks

    def measure(self) -> None:
        for threads in self.best:
            cores = Cores(threads, self.instruction_set)
            with cores.given_to(kernels=True):
                for _ in range(_TRIES):
                    start = time.perf_counter()
                    operations = cores.engine.burn(_ROUNDS)
                    rate = operations / (time.perf_counter() - start)
                    self.best[threads] = max(self.best[threads], rate)

    def scaled(self, seconds: float) -> float:
        """Converts a time on the most threads to scaled seconds. Call it after all timings."""
        return seconds * self.best[max(self.best)] / REFERENCE_PEAK

    def header(self) -> dict[str, Any]:
        """Returns the fields that every bench result starts with."""
        return {
            "format_version": FORMAT_VERSION,
            "machine": {
                "cpu": cpu_name(),
                "system": platform.system(),
                "instruction_set": self.instruction_set,
                "runner": __version__,
                "torch": torch.__version__,
            },
            "peak": [{"threads": n, "operations_per_second": r} for n, r in self.best.items()],
        }
