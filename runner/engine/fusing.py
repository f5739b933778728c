"""Fuses patterns of nodes into single instructions, such as a ReLU into its matrix product.

A node absorbs an operand's node if it reads all of it in order and is its only reader.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from runner.engine.cells import LINE, is_run
from runner.engine.graph import Graph, Node, Table
from runner.engine.products import RELU

_UNIFORM_B, _UNIFORM_C = 2, 4  # a map's flags: its second or third operand is uniform


def live_nodes(graph: Graph) -> list[Node]:
    """Returns the nodes that some effect needs, in topological order."""
    updates = {carry.node: carry.update for carry in graph.carries}
    live, pending = set[Node](), [*graph.effects]
    while pending:
        if (node := pending.pop()) not in live:
            live.add(node)
            pending += [*node.parents, *([updates[node]] if node in updates else [])]
    ordered: dict[Node, None] = {}
    pending = [node for node in reversed(graph.nodes) if node in live]
    while pending:  # graph.nodes is not sorted: a scan is added after its readers
        waiting = [parent for parent in pending[-1].parents if parent not in ordered]
        pending += waiting
        if not waiting:
            ordered[pending.pop()] = None
    return [*ordered]


def whole_operand(graph: Graph, node: Node, index: int) -> Node | None:
    """Returns the node whose slots, in order, are exactly this operand of a map."""
    cells = node.tables[index].values
    source = graph.owner(cells[:1])
    fits = source and source.in_slots and source.size == node.size and is_run(cells)
    return source if fits else None


def fuse(graph: Graph) -> None:
    nodes = live_nodes(graph)
    readers = Counter(parent for node in nodes for parent in node.parents)
    for node in nodes:
        if node.kind != "map" or not node.on_rows or node.function not in _PATTERNS:
            continue
        for index in range(2 if node.function == "add" else 1):
            source = whole_operand(graph, node, index)
            others = [table for i, table in enumerate(node.tables) if i != index]
            if not source or readers[source] > 1:
                continue
            read_twice = any(source in graph.owners(table.values) for table in others)
            if not read_twice and _PATTERNS[node.function](graph, node, source, others):
                graph.find_parents(node)
                break


def _become(node: Node, source: Node, tables: Sequence[Table], flags: int = 0) -> bool:
    node.kind, node.function = source.kind, source.function
    node.count, node.number = source.count, source.number
    node.tables, node.flags = [*tables], source.flags | flags
    return True


def _is_plain_product(node: Node) -> bool:
    return node.kind == "product" and not node.flags and len(node.tables) < 8  # 8th: a mask


def _relu(graph: Graph, node: Node, source: Node, others: list[Table]) -> bool:
    return _is_plain_product(source) and _become(node, source, source.tables, RELU)


def _relu_backward(graph: Graph, node: Node, source: Node, others: list[Table]) -> bool:
    if not (_is_plain_product(source) and whole_operand(graph, node, 1)):
        return False
    gates = others[0].values[source.tables[4].values // LINE]
    return _become(node, source, [*source.tables, Table(gates)])


def _multiply(graph: Graph, node: Node, source: Node, others: list[Table]) -> bool:
    """Fuses input scaling, `(rows - offset) * scale`, into the load."""
    wanted = ("map", "subtract", _UNIFORM_B, _UNIFORM_B)
    if (source.kind, source.function, source.flags, node.flags) != wanted:
        return False
    load, runs = whole_operand(graph, source, 0), (source.tables[1].values, others[0].values)
    if not (load and load.kind == "load" and not load.tables and all(map(is_run, runs))):
        return False
    return _become(node, load, [Table(np.array([run[0] for run in runs]))])


def _clamp(graph: Graph, node: Node, source: Node, others: list[Table]) -> bool:
    if source.kind != "load" or len(source.tables) != 1 or node.flags != _UNIFORM_B | _UNIFORM_C:
        return False
    if any((table.values != table.values[0]).any() for table in others):
        return False
    return _become(node, source, [*source.tables, Table(np.array([t.values[0] for t in others]))])


def _add(graph: Graph, node: Node, source: Node, others: list[Table]) -> bool:
    if (source.kind, source.function) != ("map", "multiply"):
        return False
    _become(node, source, [*source.tables, *others], _UNIFORM_C if node.flags else 0)
    node.function = "multiply_add"
    return True


_PATTERNS = {
    "relu": _relu,
    "relu_backward": _relu_backward,
    "multiply": _multiply,
    "clamp": _clamp,
    "add": _add,
}
