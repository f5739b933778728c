"""Gives each node of a graph its memory, and writes the instructions that the C++ side runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner.engine.cells import LINE, Cells
from runner.engine.fusing import fuse, live_nodes, whole_operand
from runner.engine.graph import Carry, Graph, Node
from runner.engine.refusal import UnsupportedError
from runner.engine.scheduling import schedule
from runner.extension import native

_MOST_GROUPS = 4
_CACHE_SLOTS = 4096  # of a tile: about half of a core's second cache level
_MOST_SLOTS = 2**21


class Instruction(NamedTuple):
    """As native/kernels/instruction.hpp has it. Offsets count floats."""

    kind: str
    function: str = "copy"
    out: int = 0
    size: int = 0  # `count` there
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
    """First fit, so that the same few cache lines are used again and again."""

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
    """Sizes are in floats."""

    def __init__(self, graph: Graph) -> None:
        fuse(graph)
        self.graph, self.nodes = graph, live_nodes(graph)
        for node in self.nodes:
            if node.kind == "row_number":
                raise UnsupportedError(
                    f"it computes with the samples' places in the batch{node.place}"
                )
        self._carries = [carry for carry in graph.carries if carry.node in self.nodes]
        self._phases = phases = schedule(self.nodes, self._carries)
        self._addresses = np.empty(graph.slots, np.int32)  # of each slot
        self._addresses[: len(graph.constants)] = np.arange(len(graph.constants))
        self._kept: dict[Node, int] = {}
        self._read_later = {
            parent
            for node in self.nodes
            for parent in node.parents
            if _in_slots(parent) and phases[parent] < phases[node]
        }
        self.uniform, self.slots, self.kept = _whole_lines(len(graph.constants)), LINE, 0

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
        if self.slots > _MOST_SLOTS * LINE:
            raise UnsupportedError("one sample's activations are too large for the engine")
        self.groups = (
            _MOST_GROUPS
            if any(node.kind == "scan" for node in self.nodes)
            else next((n for n in (_MOST_GROUPS, 2) if n * self.slots <= _CACHE_SLOTS * LINE), 1)
        )

    def constants(self) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            return np.array(self.graph.constants, np.float32)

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
        return native.Plan(*sizes, self.constants(), listed(self.before), passes, self.graph.checks)

    def _locate(self, node: Node, address: int, unit: int) -> int:
        end = address + unit * node.size
        self._addresses[node.first : node.first + node.size] = np.arange(address, end, unit)
        return address

    def _locate_uniform(self, node: Node) -> int:
        address, self.uniform = self.uniform, self.uniform + _whole_lines(node.size)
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
        due = [
            n
            for n in self.nodes
            if not n.on_rows and self._phases[n] == 2 * number and n.kind != "write"
        ]
        due.sort(key=lambda node: node.kind != "read")  # side by side, threads can share them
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
        last_reader = {p: node for node in nodes for p in node.parents if _in_slots(p)}
        carries = {carry.update: carry for carry in self._carries if carry.node in nodes}
        lasting = {carry.node for carry in carries.values()}
        for carry in carries.values():
            sweep.start.append(
                _start(carry, self._locate(carry.node, LINE * slots.take(carry.node), LINE))
            )

        for node in nodes:
            for parent in node.parents:
                if _in_slots(parent) and parent not in slots.taken:
                    out = self._locate(parent, LINE * slots.take(parent), LINE)
                    sweep.body.append(
                        Instruction("restore", out=out, size=parent.size, number=self._kept[parent])
                    )
            dying = [p for p in node.parents if last_reader.get(p) is node and p not in lasting]
            if node.kind == "update":
                out = LINE * slots.taken[carries[node].node]
                sweep.body.append(self._instruction(node, out)._replace(kind="map"))
            elif not _in_slots(node):
                sweep.body.append(self._instruction(node, sums.get(node, 0)))
            elif node.kind != "carry":
                if reused := self._overwritable(node, dying):
                    dying.remove(reused)
                    slots.taken[node] = slots.taken.pop(reused)
                out = LINE * (slots.taken[node] if reused else slots.take(node))
                sweep.body.append(self._instruction(node, self._locate(node, out, LINE)))
            if node in self._read_later:
                self._kept[node], self.kept = self.kept, self.kept + LINE * node.size
                out = LINE * slots.taken[node]
                sweep.body.append(
                    Instruction("save", out=out, size=node.size, number=self._kept[node])
                )
            for done in [*dying, *([] if node in last_reader or node in lasting else [node])]:
                slots.taken.pop(done, None)
        self.slots = max(self.slots, LINE * slots.most)
        return sweep

    def _overwritable(self, node: Node, dying: list[Node]) -> Node | None:
        """An operand that a map may overwrite: it reads each slot only for the result there."""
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
    """For how many terms of a product's sum the C++ side can step by a stride, with no table."""
    steps = np.diff(np.stack(tables))
    ends = np.flatnonzero((steps != steps[:, :1]).any(0)) + 1
    return int(np.gcd.reduce([len(tables[0]), *ends]))


def _in_slots(node: Node) -> bool:
    return node.on_rows and not node.is_sum and node.size > 0


def _whole_lines(floats: int) -> int:
    return -(-floats // LINE) * LINE
