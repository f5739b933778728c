"""A record as the C++ side runs it: a plan, and the arrays that it reads and writes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from runner.engine.computation import GRAD_STATE, STATE, Computation
from runner.engine.graph import Graph
from runner.engine.lowering import Lowering
from runner.engine.planning import Plan
from runner.engine.recording import Operand, Record
from runner.engine.refusal import UnsupportedError
from runner.engine.scans import scan_linear_recurrences
from runner.extension import native

Array = NDArray[Any]
_DTYPES = (torch.float32, torch.int64, torch.uint8, torch.bool)
_MOST_PLANS = 8
_PLANS: dict[object, tuple[Plan, native.Plan]] = {}  # the latest used comes last


def shared(tensor: Tensor) -> Array:
    """The tensor's own memory, as the kernels take it."""
    if tensor.dtype not in _DTYPES or not tensor.is_contiguous():
        raise UnsupportedError(
            "the kernels take only contiguous float32, int64, bool and uint8 tensors"
        )
    return tensor.detach().numpy()


def _as_column(tensor: Tensor) -> Array | None:
    """`[row, width]`, with flags as bytes."""
    array = shared(tensor)
    array = array.view("uint8") if tensor.dtype == torch.bool else array
    return array.reshape(len(array), -1) if array.size else None


def _graph(computation: Computation, record: Record, larger: Record) -> Graph:
    lowering = Lowering(record, larger, [*computation.inputs, *computation.results])
    graph = lowering.graph
    for name in computation.results:
        if (cells := lowering.output(name)).size:
            graph.store(name, cells)
    for name in (STATE, GRAD_STATE) if computation.on_sequences else ():
        graph.carry(lowering.inputs[name], lowering.output(name), backward=name == GRAD_STATE)
    scan_linear_recurrences(graph, computation.steps)
    return graph


def _plan(computation: Computation, record: Record, larger: Record) -> tuple[Plan, native.Plan]:
    """Each evaluation, and each trial of a sweep, makes the same records again."""
    shape = (tuple(computation.results), computation.steps, bool(computation.on_sequences))
    key = (shape, record.digest(), larger.digest())
    if (found := _PLANS.pop(key, None)) is None:
        plan = Plan(_graph(computation, record, larger))
        found = plan, plan.native()
    _PLANS[key] = found
    for oldest in [*_PLANS][:-_MOST_PLANS]:
        _PLANS.pop(oldest, None)
    return found


class Executable:
    def __init__(self, computation: Computation, record: Record, larger: Record) -> None:
        if record.changes_inputs and not computation.owns_inputs:
            raise UnsupportedError("it changes the batch in place")
        self.plan, self.native = plan, _ = _plan(computation, record, larger)
        self.is_random = any(node.kind == "noise" for node in plan.nodes)
        for node in plan.nodes if computation.rows_apart else ():
            if node.is_sum or (node.kind == "noise" and not node.on_rows):
                raise UnsupportedError(f"what it computes{node.place} is shared by all the envs")
        for place in record.written.values() if computation.rows_apart else ():
            raise UnsupportedError(f"it changes a tensor while it acts{place}")
        self._rows = 0
        self._copies: list[tuple[Tensor, Tensor]] = []  # of what has a dtype that C++ does not take
        written = {node.number for node in plan.nodes if node.kind == "write"}
        self._sized: list[tuple[Tensor, Callable[[int], float]]] = []
        self._columns: list[str | Array | None] = []
        for number, column in enumerate(plan.graph.columns):
            if isinstance(column, str):
                self._columns.append(column)
                continue
            if not isinstance(column, Operand):
                self._sized.append((tensor := torch.zeros(1), column))
            elif (tensor := record.tensor(column)).dtype not in _DTYPES and number not in written:
                self._copies.append((tensor, tensor := tensor.float()))
            self._columns.append(_as_column(tensor[None]))

    def columns(self, rows: Mapping[str, Tensor]) -> Sequence[Array | None]:
        """For the C++ side, with these tensors for the inputs and results."""
        named = {name: _as_column(tensor) for name, tensor in rows.items()}
        return [named.get(c) if isinstance(c, str) else c for c in self._columns]

    def prepare(self, rows: int) -> None:
        """Before each run."""
        for original, copy in self._copies:
            copy.copy_(original)
        if rows != self._rows:
            self._rows = rows
            for number, function in self._sized:
                number.fill_(function(rows))
