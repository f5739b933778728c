"""Runs a list of steps many times in one call."""

from collections.abc import Callable, Sequence

from runner.backends.fused.kernels import CountedKernel
from runner.backends.fused.recorded import RecordedDifferentiate
from runner.backends.meters import Meters
from runner.backends.steps import Bound
from runner.extension import native


class Program:
    """If every step is a kernel, the whole loop runs in C++."""

    def __init__(self, steps: Sequence[Bound], meters: Meters) -> None:
        self._steps, self._meters = steps, meters
        self._timed = [meters.timed(step.name, step.run) for step in steps]
        self._runs = [step.run for step in steps]
        # An objective's kernel depends on the Python that it reads, so each call looks it up.
        self._objectives = [
            (i, run) for i, run in enumerate(self._runs) if isinstance(run, RecordedDifferentiate)
        ]
        self._link()

    def __call__(self, repeats: int) -> None:
        for i, objective in self._objectives:
            if (current := objective.current()) is not self._runs[i]:
                self._runs[i] = current
                self._link()
        if self._native is None:
            for _ in range(repeats):
                for run in self._timed:
                    run()
            return
        for step, taken in zip(self._steps, self._native(repeats), strict=True):
            self._meters.seconds[step.name] += taken
        for totals in self._counted:
            totals.count += repeats

    def _link(self) -> None:
        runs = [run.kernel if isinstance(run, CountedKernel) else run for run in self._runs]
        kernels = [run for run in runs if isinstance(run, native.Step)]
        self._counted = [run.totals for run in self._runs if isinstance(run, CountedKernel)]
        self._native: Callable[[int], list[float]] | None = None
        if len(kernels) == len(runs):
            self._native = self._meters.profiled("program", native.Program(kernels).run)
