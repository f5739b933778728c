"""Allocates memory for each node of a graph, and writes the interpreter's instructions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from runner.engine.cells import LINE, Cells, whole_lines
from runner.engine.fusing import fuse, live_nodes, whole_operand
from runner.engine.graph import Carry, Graph, Node
from runner.engine.refusal import UnsupportedError
from runner.engine.scheduling import schedule
from runner.extension import native

_MAX_GROUPS = 4
_CACHE_SLOTS = 4096  # for a tile: about half of a core's L2 cache
_MAX_SLOTS = 2**21


class Instruction(NamedTuple):
    """The fields are those of native/kernels/instruction.hpp. Offsets count floats."""

    kind: str
    function: str = "copy"
    out: int = 0
    size: int = 0  # named `count` in C++
    depth: int = 0
    number: int = 0
    flags: int = 0
    tables: Sequence[Cells] = ()


class Sweep(NamedTuple):
    start: list[Instruction]
    body: list[Instruction]
    backward: bool


@dataclass
class Pass:
    first_sum: int
    sums: int = 0
    maxima: int = 0
    sweeps: list[Sweep] = field(default_factory=list)
    after: list[Instruction] = field(default_factory=list)


class _Slots:
    """A first-fit allocator of a tile's slots, so that few cache lines are in use."""

    def __init__(self) -> None:
        self.most = 0
        self.taken: dict[Node, int] = {}

    def take(self, node: Node) -> int:
        start = 0
        for other, first in sorted(self.taken.items(), key=lambda item: item[1]):
            if first - start >= node.size:
                break
            start = first + other.size
        self.taken[node], self.most = start, max(self.most, start + node.size)
        return start


class Plan:
    """The Python form of the plan in native/kernels/plan.hpp. Sizes count floats."""

    def __init__(self, graph: Graph) -> None:
        fuse(graph)
        self.graph, self.nodes = graph, live_nodes(graph)
        for node in self.nodes:
            if node.kind == "row_number":
                raise UnsupportedError(f"it computes with the samples' indices{node.location}")
        self._carries = [carry for carry in graph.carries if carry.node in self.nodes]
        self._phases = phases = schedule(self.nodes, self._carries)
        self._addresses = np.empty(graph.slots, np.int32)  # of each slot
        self._addresses[: len(graph.constants)] = np.arange(len(graph.constants))
        self._kept: dict[Node, int] = {}
        edges = ((parent, node) for node in self.nodes for parent in node.parents)
        self._read_later = {p for p, node in edges if p.in_slots and phases[p] < phases[node]}
        self.uniform, self.slots, self.kept = whole_lines(len(graph.constants)), LINE, 0

        self.before = self._uniform_stage(0)
        self.passes: list[Pass] = []
        last = max((phases[node] // 2 for node in self.nodes if node.on_rows), default=0)
        for number in range(last + 1):
            self.passes.append(self._pass(number))
        writes = (self._instruction(node, 0) for node in self.nodes if node.kind == "write")
        self.passes[-1].after += [
            w._replace(out=int(w.tables[1][0]), tables=w.tables[:1]) for w in writes
        ]
        self.uniform += LINE  # a vector may be loaded from the last float on
        if self.slots > _MAX_SLOTS * LINE:
            raise UnsupportedError("one sample's activations are too large for the engine")
        self.groups = next(
            (n for n in (_MAX_GROUPS, 2) if n * self.slots <= _CACHE_SLOTS * LINE), 1
        )
        if any(node.kind == "scan" for node in self.nodes):  # a tile must hold whole sequences
            self.groups = _MAX_GROUPS

    def native(self) -> native.Plan:
        def listed(instructions: Sequence[Instruction]) -> list[native.Operation]:
            return [native.Operation(*instruction) for instruction in instructions]

        passes = [
            native.Pass(
                [native.Sweep(listed(s.start), listed(s.body), s.backward) for s in each.sweeps],
                *(each.first_sum, each.sums, each.maxima),
                listed(each.after),
            )
            for each in self.passes
        ]
        sizes = self.slots, self.kept, self.uniform, self.groups
        with np.errstate(over="ignore"):
            constants = np.array(self.graph.constants, np.float32)
        return native.Plan(*sizes, constants, listed(self.before), passes, self.graph.checks)

    def _locate(self, node: Node, address: int, unit: int) -> int:
        end = address + unit * node.size
        self._addresses[node.first : node.first + node.size] = np.arange(address, end, unit)
        return address

    def _locate_uniform(self, node: Node) -> int:
        address, self.uniform = self.uniform, self.uniform + whole_lines(node.size)
        return self._locate(node, address, 1)

    def _instruction(self, node: Node, out: int) -> Instruction:
        tables = [
            self._addresses[values >> 2] if kind == "cells" else values + out * (kind == "own")
            for values, kind in node.tables
        ]
        depth = _run_length(tables[1], tables[2]) if node.kind == "product" else node.depth
        sizes = node.count, depth, node.number, node.flags
        return Instruction(node.kind, node.function, out, *sizes, tables)

    def _uniform_stage(self, number: int) -> list[Instruction]:
        uniform = [node for node in self.nodes if not node.on_rows and node.kind != "write"]
        due = [node for node in uniform if self._phases[node] == 2 * number]
        due.sort(key=lambda node: node.kind != "read")  # threads share consecutive reads
        return [self._instruction(node, self._locate_uniform(node)) for node in due]

    def _pass(self, number: int) -> Pass:
        due = [node for node in self.nodes if node.on_rows and self._phases[node] // 2 == number]
        result = Pass(self.uniform)
        sums = {n: self._locate_uniform(n) for n in due if n.is_sum and n.function != "maximum"}
        result.sums = self.uniform - result.first_sum
        sums |= {n: self._locate_uniform(n) for n in due if n.is_sum and n.function == "maximum"}
        result.maxima = self.uniform - result.first_sum - result.sums
        sums = {node: address - result.first_sum for node, address in sums.items()}
        for backward in (False, True):
            if nodes := [node for node in due if self._phases[node] % 2 == backward]:
                result.sweeps.append(self._sweep(nodes, sums, backward))
        result.after = self._uniform_stage(number + 1)
        return result

    def _sweep(self, nodes: list[Node], sums: dict[Node, int], backward: bool) -> Sweep:
        sweep, slots = Sweep([], [], backward), _Slots()
        last_reader = {p: node for node in nodes for p in node.parents if p.in_slots}
        carries = {carry.update: carry for carry in self._carries if carry.node in nodes}
        lasting = {carry.node for carry in carries.values()}
        for carry in carries.values():
            out = self._locate(carry.node, LINE * slots.take(carry.node), LINE)
            sweep.start.append(_start(carry, out))

        for node in nodes:
            for parent in node.parents:
                if parent.in_slots and parent not in slots.taken:
                    out = self._locate(parent, LINE * slots.take(parent), LINE)
                    sweep.body.append(self._transfer("restore", parent, out))
            dying = [p for p in node.parents if last_reader.get(p) is node and p not in lasting]
            if node.kind == "update":
                out = LINE * slots.taken[carries[node].node]
                sweep.body.append(self._instruction(node, out)._replace(kind="map"))
            elif not node.in_slots:
                sweep.body.append(self._instruction(node, sums.get(node, 0)))
            elif node.kind != "carry":
                if reused := self._overwritable(node, dying):
                    dying.remove(reused)
                    slots.taken[node] = slots.taken.pop(reused)
                out = LINE * (slots.taken[node] if reused else slots.take(node))
                sweep.body.append(self._instruction(node, self._locate(node, out, LINE)))
            if node in self._read_later:
                self._kept[node], self.kept = self.kept, self.kept + LINE * node.size
                sweep.body.append(self._transfer("save", node, LINE * slots.taken[node]))
            for done in [*dying, *([] if node in last_reader or node in lasting else [node])]:
                slots.taken.pop(done, None)
        self.slots = max(self.slots, LINE * slots.most)
        return sweep

    def _transfer(self, kind: str, node: Node, out: int) -> Instruction:
        return Instruction(kind, out=out, size=node.size, number=self._kept[node])

    def _overwritable(self, node: Node, dying: list[Node]) -> Node | None:
        """Returns an operand that a map can overwrite in place, because nothing reads it later."""
        if node.kind != "map":
            return None
        for source in (source for source in dying if source.size == node.size):
            uses = [i for i, t in enumerate(node.tables) if source in self.graph.owners(t.values)]
            if all(whole_operand(self.graph, node, i) is source for i in uses):
                return source
        return None


def _start(carry: Carry, out: int) -> Instruction:
    size = carry.node.size
    if carry.column is not None:
        return Instruction("load", out=out, size=size, number=carry.column)
    return Instruction("map", out=out, size=size, flags=1, tables=[np.zeros(size, np.int32)])


def _run_length(*tables: Cells) -> int:
    """Returns for how many terms of a product's sum the tables have a constant stride."""
    steps = np.diff(np.stack(tables))
    ends = np.flatnonzero((steps != steps[:, :1]).any(0)) + 1
    return int(np.gcd.reduce([len(tables[0]), *ends]))
