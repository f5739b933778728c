"""Steps that run in turn, many times for one call."""

from collections.abc import Callable, Sequence

from runner.backends.fused.bind import Counted
from runner.backends.fused.recorded import Objective, failed_checks
from runner.backends.meters import Meters
from runner.backends.steps import Bound
from runner.extension import native


class Program:
    """Where all of the steps are kernels, Python is not entered between them."""

    def __init__(self, steps: Sequence[Bound], meters: Meters) -> None:
        self._steps, self._meters = steps, meters
        self._timed = [meters.timed(step.name, step.run) for step in steps]
        self._runs = [step.run for step in steps]
        # An objective's kernel depends on the Python that it reads, so it is asked at each call.
        self._objectives = [
            (i, run) for i, run in enumerate(self._runs) if isinstance(run, Objective)
        ]
        self._join()

    def __call__(self, repeats: int) -> None:
        for i, objective in self._objectives:
            if (current := objective.current()) is not self._runs[i]:
                self._runs[i] = current
                self._join()
        if self._joined is None:
            for _ in range(repeats):
                for run in self._timed:
                    run()
            return
        try:
            seconds = self._joined(repeats)
        except native.CheckError as error:
            raise failed_checks(error) from None
        for step, taken in zip(self._steps, seconds, strict=True):
            self._meters.seconds[step.name] += taken
        for totals in self._counted:
            totals.count += repeats

    def _join(self) -> None:
        runs = [run.kernel if isinstance(run, Counted) else run for run in self._runs]
        kernels = [run for run in runs if isinstance(run, native.Step)]
        self._counted = [run.totals for run in self._runs if isinstance(run, Counted)]
        self._joined: Callable[[int], list[float]] | None = None
        if len(kernels) == len(runs):
            self._joined = self._meters.ranged("program", native.Program(kernels).run)
