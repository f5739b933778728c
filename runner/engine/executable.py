"""Compiles a record into a plan, and binds the plan to the arrays that it reads and writes."""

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
Compiled = tuple[Plan, native.Plan]
_DTYPES = (torch.float32, torch.int64, torch.uint8, torch.bool)
_MAX_PLANS = 8
_PLANS: dict[object, Compiled] = {}  # the least recently used first


def shared(tensor: Tensor) -> Array:
    """Returns a numpy view of the tensor's memory, for the kernels."""
    if tensor.dtype not in _DTYPES or not tensor.is_contiguous():
        raise UnsupportedError(
            "the kernels take only contiguous float32, int64, bool and uint8 tensors"
        )
    return tensor.detach().numpy()


def _as_column(tensor: Tensor) -> Array | None:
    """Returns a `[row, width]` view, with bools as bytes."""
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


def compiled(computation: Computation, record: Record, larger: Record) -> Compiled:
    """Caches plans, because each evaluation and each trial of a sweep makes the same records."""
    if record.changes_inputs and not computation.owns_inputs:
        raise UnsupportedError("it changes the batch in place")
    key = (computation.shape, record.digest(), larger.digest())
    if (found := _PLANS.pop(key, None)) is None:
        plan = Plan(_graph(computation, record, larger))
        found = plan, plan.native()
    _PLANS[key] = found
    for oldest in [*_PLANS][:-_MAX_PLANS]:
        _PLANS.pop(oldest, None)
    return found


def _require_independent_rows(plan: Plan, record: Record) -> None:
    for node in plan.nodes:
        if node.is_sum or (node.kind == "noise" and not node.on_rows):
            raise UnsupportedError(f"what it computes{node.location} is shared by all the envs")
    for location in record.written.values():
        raise UnsupportedError(f"it changes a tensor while it acts{location}")


class Executable:
    def __init__(self, computation: Computation, record: Record, plans: Compiled) -> None:
        self.plan, self.native = plan, _ = plans
        self.is_random = any(node.kind == "noise" for node in plan.nodes)
        if computation.independent_rows:
            _require_independent_rows(plan, record)
        self._rows = 0
        self._copies: list[tuple[Tensor, Tensor]] = []  # for dtypes that C++ does not take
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
        """Returns the plan's arrays, with the tensors in `rows` as its inputs and results."""
        named = {name: _as_column(tensor) for name, tensor in rows.items()}
        return [named.get(c) if isinstance(c, str) else c for c in self._columns]

    def prepare(self, rows: int) -> None:
        """Refreshes the converted tensors and the batch-size constants. Call it before each run."""
        for original, copy in self._copies:
            copy.copy_(original)
        if rows != self._rows:
            self._rows = rows
            for number, function in self._sized:
                number.fill_(function(rows))
