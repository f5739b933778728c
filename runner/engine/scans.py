"""Finds recurrences of the form `state = a * state + b`, element by element, as in MinGRU.

Only that one line of such a network must wait for the previous time step. So it becomes a `scan`
instruction, a tile holds whole sequences, and all else runs as it would without a state.
"""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from runner.engine.cells import ROWS, Cells, all_rows, first_row
from runner.engine.fusing import live_nodes
from runner.engine.graph import Carry, Graph, Node, Table, plain_table
from runner.engine.values import Value

MAX_STEPS = 64  # the rows of a tile

# The factor and the term of `factor * state + term`. None is zero.
Affine = tuple[Value | None, Value | None]


class _NotLinearError(Exception):
    pass


def scan_linear_recurrences(graph: Graph, steps: int) -> None:
    """Replaces all of the graph's carries by scans, or none if one is not linear."""
    nodes = live_nodes(graph)
    carries = [carry for carry in graph.carries if carry.node in nodes]
    starts = {carry.node for carry in carries}
    if not carries or steps > MAX_STEPS:
        return
    if any(node.kind not in ("map", "update") and starts & {*node.parents} for node in nodes):
        return
    try:
        scans = {carry.node: _scans_of(graph, nodes, carry, steps) for carry in carries}
    except _NotLinearError:
        return
    originals = {node: node.tables for node in graph.nodes if starts & {*node.parents}}
    for node in originals:
        node.tables = [_redirected(table, scans) for table in node.tables]
        graph.find_parents(node)
    try:
        TopologicalSorter({node: node.parents for node in graph.nodes}).prepare()
        graph.carries = []
    except CycleError:  # two parts of the state feed each other
        for node, tables in originals.items():
            node.tables = tables
            graph.find_parents(node)


def _redirected(table: Table, scans: dict[Node, Cells]) -> Table:
    cells = table.values.copy()
    for start, scanned in scans.items() if table.kind == "cells" else ():
        positions = (cells >> 2) - start.first
        inside = (positions >= 0) & (positions < start.size)
        cells[inside] = scanned[positions[inside]]
    return table._replace(values=cells)


def _scans_of(graph: Graph, nodes: list[Node], carry: Carry, steps: int) -> Cells:
    """Returns the cells that replace a carry: one scan for each node that computes a part of it."""
    next_state, cells = carry.update.tables[0].values, carry.node.cells()
    for source in carry.update.parents:
        part = np.flatnonzero(np.isin(next_state, source.cells())).astype(np.int32)
        affine = _Linearised(graph, nodes, carry.node, part).of(next_state[part])
        values = [Value(graph, graph.constant(0)) if x is None else x for x in affine]
        size = len(part)
        tables = [
            Table(graph.with_rows(first_row(x.expand(ROWS, size).cells, size))) for x in values
        ]
        if carry.column is not None:
            tables += [plain_table(part), plain_table([carry.node.size])]
        scan = Node("scan", size, True, tables, count=size, depth=steps, number=carry.column or 0)
        cells[part] = graph.add(scan, pure=False).cells()
    return cells


class _Linearised:
    """Expresses cells as elementwise `factor * state + term`, for one part of a carry."""

    def __init__(self, graph: Graph, nodes: list[Node], start: Node, part: Cells) -> None:
        self._graph, self._state = graph, start.cells()[part]
        self._dependent: set[Node] = set()
        for node in nodes:
            tables = (t.values for t in node.tables if start in node.parents and t.kind == "cells")
            if self._dependent.intersection(node.parents) or any(map(self._reads_state, tables)):
                self._dependent.add(node)

    def _reads_state(self, cells: Cells) -> bool:
        return bool(np.isin(cells, self._state).any())

    def of(self, cells: Cells) -> Affine:
        graph = self._graph
        if np.array_equal(cells, self._state):
            return Value(graph, graph.constant(1)), None
        if not (self._dependent.intersection(graph.owners(cells)) or self._reads_state(cells)):
            rows = all_rows(cells, len(cells)) if cells[0] & 3 else np.tile(cells, ROWS)
            return None, Value(graph, rows.reshape(ROWS, -1))
        if not (node := graph.owner(cells)) or node.kind != "map":
            raise _NotLinearError
        x = [self.of(table.values[(cells >> 2) - node.first]) for table in node.tables]
        match node.function:
            case "copy":
                return x[0]
            case "add":
                return _sum(x[0], x[1])
            case "subtract":
                return _sum(x[0], _negated(x[1]))
            case "multiply":
                return _product(x[0], x[1])
            case "multiply_add":
                return _sum(_product(x[0], x[1]), x[2])
            case "lerp":
                return _sum(x[0], _product(x[2], _sum(x[1], _negated(x[0]))))
            case "where" if x[0][0] is None and (condition := x[0][1]):
                factor, term = (
                    condition.if_else(a or 0, b or 0) if a or b else None
                    for a, b in zip(x[1], x[2], strict=True)
                )
                return factor, term
        raise _NotLinearError


def _sum(x: Affine, y: Affine) -> Affine:
    factor, term = (a + b if a and b else a or b for a, b in zip(x, y, strict=True))
    return factor, term


def _negated(x: Affine) -> Affine:
    return x[0] and -x[0], x[1] and -x[1]


def _product(x: Affine, y: Affine) -> Affine:
    if x[0] and y[0]:
        raise _NotLinearError
    (factor, term), (_, scale) = (x, y) if x[0] else (y, x)
    return factor and scale and factor * scale, term and scale and term * scale
