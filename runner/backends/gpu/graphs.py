"""A step that is replayed as a graph, once that is seen to do what the step does."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from runner.backends.meters import Meters
from runner.devices.gpu.unit import Gpu
from runner.devices.gpu.watch import NO_ROOM, Watch
from runner.errors import first_line

_FIRST_AUDIT = _AUDIT_GROWTH = 16
_TOLERANCE = 1e-3  # of a tensor's change: atomic sums may come in another order
_UNSTEADY = "its Python does not do the same each time"


class Judge(Protocol):
    trusted: bool

    def distrust(self, reason: str) -> None: ...


class Replayed:
    """The first call is plain, and warms up. The second is plain too, and is then undone, captured,
    replayed and compared.

    A graph holds Python's numbers and branches as they were. So ever more rarely a call is plain
    again, to see that they still are the same. `refuse` is told why the step is left plain.
    """

    def __init__(
        self,
        run: Callable[[], None],
        gpu: Gpu,
        meters: Meters,
        judge: Judge,
        refuse: Callable[[str], None],
    ) -> None:
        self._run, self._gpu, self._meters = run, gpu, meters
        self._judge, self._refuse = judge, refuse
        self._calls, self._audit_at, self._refused = 0, _FIRST_AUDIT, False
        self._replay: Callable[[], None] = run
        self._trace: list[object] = []

    def __call__(self) -> None:
        self._calls += 1
        if self._refused or not self._judge.trusted:
            self._run()
        elif self._calls > 2 and self._calls != self._audit_at:
            self._replay()
        elif self._calls == 1:
            with self._gpu.aside():
                self._run()
        else:
            with self._gpu.aside():
                obstacle = self._capture() if self._calls == 2 else self._audit()
            if obstacle:
                self._refused = True
                self._refuse(obstacle)

    def _audit(self) -> str | None:
        self._audit_at *= _AUDIT_GROWTH
        with Watch() as watch:
            self._run()
        return None if watch.trace == self._trace else _UNSTEADY

    def _capture(self) -> str | None:
        counts = self._meters.counts()
        with Watch(keep=True) as plain:
            self._run()
        if plain.obstacle:
            return plain.obstacle
        added = {
            t: more
            for t, count in self._meters.counts().items()
            if (more := count - counts.get(t, 0))
        }
        counts, written = self._meters.counts(), list(plain.before.values())
        try:
            expected = [tensor.clone() for tensor, _ in written]
        except torch.OutOfMemoryError:
            return NO_ROOM
        try:
            graph = self._recorded()
            if self._trace != plain.trace:
                return _UNSTEADY
            for tensor, before in reversed(written):
                tensor.copy_(before)
            graph()
            agreed = [
                _agrees(tensor, before, wanted)
                for (tensor, before), wanted in zip(written, expected, strict=True)
            ]
            if agreed and not torch.stack(agreed).all():
                self._judge.distrust("a captured graph differs from the step that it was made of")
        except Exception as error:  # the step has just run, so this is the capture's
            self._judge.distrust(f"a graph failed ({first_line(error)})")
        finally:
            for (tensor, _), wanted in zip(written, expected, strict=True):
                tensor.copy_(wanted)
            for totals, count in counts.items():
                totals.count = count

        def replay() -> None:
            graph()
            for totals, more in added.items():
                totals.count += more

        self._replay = replay
        return None

    def _recorded(self) -> Callable[[], None]:
        def watched() -> None:
            with Watch() as watch:
                self._run()
            self._trace = watch.trace

        return self._gpu.capture(watched)


def _agrees(actual: Tensor, before: Tensor, expected: Tensor) -> Tensor:
    if not actual.is_floating_point():
        return (actual == expected).all()
    # What is not finite is the guards' to report, and only has to be so on both sides.
    gap, change, size = (
        t.float().nan_to_num(0, 0, 0).norm()
        for t in (actual - expected, expected - before, expected)
    )
    alike = (actual.isfinite() == expected.isfinite()).all()
    return torch.logical_and(alike, gap <= _TOLERANCE * change + 1e-6 * size)
