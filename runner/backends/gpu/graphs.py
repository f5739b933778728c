"""Replays a step as a CUDA graph, after checking that the graph gives the same results."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from runner.backends.meters import Meters
from runner.devices.gpu.op_trace import NO_MEMORY, OpTrace
from runner.errors import first_line

if TYPE_CHECKING:
    from runner.backends.gpu.dispatch import GpuDispatcher

_FIRST_AUDIT = _AUDIT_GROWTH = 16
_TOLERANCE = 1e-3  # relative to a tensor's change, because atomic adds have no fixed order
_CHANGING = "its Python does not do the same each time"


class GraphedStep:
    """Runs a step eagerly at first, and then replays it as a graph.

    The first call warms up. The second is run, undone, captured, replayed and compared. A graph
    freezes Python's numbers and branches, so calls 16, 256, ... run eagerly to check that those are
    unchanged. `refuse` is called with the reason if the step cannot be a graph.
    """

    def __init__(
        self,
        run: Callable[[], None],
        meters: Meters,
        dispatcher: "GpuDispatcher",
        refuse: Callable[[str], None],
    ) -> None:
        self._run, self._gpu, self._meters = run, dispatcher.gpu, meters
        self._dispatcher, self._refuse = dispatcher, refuse
        self._calls, self._audit_at, self._refused = 0, _FIRST_AUDIT, False
        self._replay: Callable[[], None] = run
        self._ops: list[object] = []

    def __call__(self) -> None:
        self._calls += 1
        if self._refused or not self._dispatcher.trusted:
            self._run()
        elif self._calls > 2 and self._calls != self._audit_at:
            self._replay()
        elif self._calls == 1:
            with self._gpu.side_stream():
                self._run()
        else:
            with self._gpu.side_stream():
                obstacle = self._capture() if self._calls == 2 else self._audit()
            if obstacle:
                self._refused = True
                self._refuse(obstacle)

    def _audit(self) -> str | None:
        self._audit_at *= _AUDIT_GROWTH
        captured = self._ops
        self._run_traced()
        return None if self._ops == captured else _CHANGING

    def _capture(self) -> str | None:
        earlier_counts = self._meters.counts()
        with (eager := OpTrace(keep=True)):
            self._run()
        if eager.obstacle:
            return eager.obstacle
        counts, written = self._meters.counts(), list(eager.before.values())
        added = {t: more for t, n in counts.items() if (more := n - earlier_counts.get(t, 0))}
        try:
            expected = [tensor.clone() for tensor, _ in written]
        except torch.OutOfMemoryError:
            return NO_MEMORY
        try:
            graph = self._gpu.capture(self._run_traced)
            if self._ops != eager.ops:
                return _CHANGING
            for tensor, before in reversed(written):
                tensor.copy_(before)
            graph()
            agreed = [
                _agrees(tensor, before, wanted)
                for (tensor, before), wanted in zip(written, expected, strict=True)
            ]
            if agreed and not torch.stack(agreed).all():
                self._dispatcher.distrust("a captured graph differs from the step that it captured")
        except Exception as error:  # The step itself has just run, so the capture is at fault.
            self._dispatcher.distrust(f"a graph failed ({first_line(error)})")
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

    def _run_traced(self) -> None:
        with OpTrace() as trace:
            self._run()
        self._ops = trace.ops


def _agrees(actual: Tensor, before: Tensor, expected: Tensor) -> Tensor:
    if not actual.is_floating_point():
        return (actual == expected).all()
    # The guards report non-finite values. Here they only have to be in the same places.
    gap, change, size = (
        t.float().nan_to_num(0, 0, 0).norm()
        for t in (actual - expected, expected - before, expected)
    )
    alike = (actual.isfinite() == expected.isfinite()).all()
    return torch.logical_and(alike, gap <= _TOLERANCE * change + 1e-6 * size)
