"""Steps that run in turn, many times for one call."""

from collections.abc import Callable, Sequence

from runner.backends.fused.bind import Counted
from runner.backends.meters import Meters
from runner.backends.steps import Bound
from runner.extension import native


def program(steps: Sequence[Bound], meters: Meters) -> Callable[[int], None]:
    """Where all of them are kernels, Python is not entered between them."""
    runs = [step.run.kernel if isinstance(step.run, Counted) else step.run for step in steps]
    kernels = [run for run in runs if isinstance(run, native.Step)]
    if len(kernels) < len(steps):
        timed = [meters.timed(step.name, step.run) for step in steps]

        def one_by_one(repeats: int) -> None:
            for _ in range(repeats):
                for run in timed:
                    run()

        return one_by_one

    run = meters.ranged("program", native.Program(kernels).run)
    counted = [step.run.totals for step in steps if isinstance(step.run, Counted)]
    for step in steps:
        meters.seconds.setdefault(step.name, 0.0)

    def at_once(repeats: int) -> None:
        for step, seconds in zip(steps, run(repeats), strict=True):
            meters.seconds[step.name] += seconds
        for totals in counted:
            totals.count += repeats

    return at_once
