"""A record as the C++ side runs it: a plan, and the arrays that it reads and writes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from runner.engine.computation import GRAD_STATE, STATE, Computation
from runner.engine.graph import Graph
from runner.engine.lowering import Lowering
from runner.engine.planning import Plan
from runner.engine.recording import Record
from runner.engine.refusal import UnsupportedError
from runner.engine.scans import scan_linear_recurrences

Array = NDArray[Any]
_DTYPES = (torch.float32, torch.int64, torch.uint8, torch.bool)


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


class Executable:
    def __init__(self, computation: Computation, record: Record, larger: Record) -> None:
        if record.changes_inputs and not computation.owns_inputs:
            raise UnsupportedError("it changes the batch in place")
        self.plan = plan = Plan(_graph(computation, record, larger))
        self.is_random = any(node.kind == "noise" for node in plan.nodes)
        for node in plan.nodes if computation.rows_apart else ():
            if node.is_sum or (node.kind == "noise" and not node.on_rows):
                raise UnsupportedError(f"what it computes{node.place} is shared by all the envs")
        for place in record.written.values() if computation.rows_apart else ():
            raise UnsupportedError(f"it changes a tensor while it acts{place}")
        self.native = plan.native()
        self._rows = 0
        self._copies: list[tuple[Tensor, Tensor]] = []  # of what has a dtype that C++ does not take
        written = {node.number for node in plan.nodes if node.kind == "write"}
        self._columns: list[str | Array | None] = []
        for number, column in enumerate(plan.graph.columns):
            if isinstance(column, Tensor) and column.dtype not in _DTYPES and number not in written:
                self._copies.append((column, column := column.float()))
            self._columns.append(column if isinstance(column, str) else _as_column(column[None]))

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
            for number, function in self.plan.graph.sized:
                number.fill_(function(rows))
