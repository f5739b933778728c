"""What the cores can do at best. All else is reported as a ratio to it."""

import time

from runner.devices.cpu import Cores

# Scaled seconds are seconds on a machine with this peak: two AVX2 cores at 2.9 GHz.
REFERENCE_PEAK = 185e9
_ROUNDS = 2_000_000  # a few milliseconds: short enough to find a moment with no other load
_TRIES = 8


class Peaks:
    """The best rate of pure multiply-adds seen so far, by thread count.

    A low reading would flatter every share, so `measure` is called again between the timings.
    """

    def __init__(self, thread_counts: list[int], instruction_set: str) -> None:
        self.best = dict.fromkeys(thread_counts, 0.0)
        self._instruction_set = instruction_set

    def measure(self) -> None:
        for threads in self.best:
            cores = Cores(threads, self._instruction_set)
            with cores.given_to(kernels=True):
                for _ in range(_TRIES):
                    start = time.perf_counter()
                    operations = cores.engine.burn(_ROUNDS)
                    rate = operations / (time.perf_counter() - start)
                    self.best[threads] = max(self.best[threads], rate)
