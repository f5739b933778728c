"""The graph that a record is lowered to. Each node becomes one instruction of the interpreter.

native/kernels/instruction.hpp says what each kind of instruction computes.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from runner.engine.cells import LINE, ROWS, Cells, all_rows, first_row, is_run
from runner.engine.recording import Operand
from runner.engine.refusal import UnsupportedError

MAX_CONSTANTS = 2**22  # their slots come first
_MAX_SLOTS = 2**26


# An array that a plan uses: a named input or result, a tensor that is read or written whole (such
# as a weight), or a number that is a function of the batch size.
Column = str | Operand | Callable[[int], float]


class Table(NamedTuple):
    """An instruction's operand: cells, offsets from the node's own address, or plain numbers."""

    values: Cells
    kind: Literal["cells", "own", "plain"] = "cells"


def plain_table(numbers: ArrayLike) -> Table:
    return Table(np.array(numbers, np.int32), "plain")


@dataclass(eq=False)
class Node:
    kind: str
    size: int  # slots
    on_rows: bool  # whether it runs for each tile of rows, or once for the batch
    tables: list[Table] = field(default_factory=list)
    function: str = "copy"
    count: int = 0
    depth: int = 0
    number: int = 0
    flags: int = 0
    first: int = 0  # slot
    parents: list["Node"] = field(default_factory=list)
    location: str = ""  # in the user's code, as " (FILE:LINE)"

    @property
    def is_sum(self) -> bool:
        """Whether it adds up the rows, and so gives a uniform value."""
        return self.kind in ("total", "outer")

    @property
    def in_slots(self) -> bool:
        """Whether its result has a value for each row, and so lives in a tile's slots."""
        return self.on_rows and not self.is_sum and self.size > 0

    def cells(self) -> Cells:
        """Returns the cells of its result, for the first row if it has rows."""
        start = 4 * self.first + (self.on_rows and not self.is_sum)
        return np.arange(start, start + 4 * self.size, 4, dtype=np.int32)


@dataclass(frozen=True)
class Site:
    """Facts about the recorded operation that is being lowered, for its rule to read."""

    shape: tuple[int, ...] = ()  # of its first result
    dtype: torch.dtype = torch.float32
    location: str = ""
    takes_batch: bool = False  # an argument grows with the batch
    batch_axes: tuple[int, ...] = ()  # the first result's axes that grow with the batch
    source_dtype: torch.dtype = torch.float32  # of its last tensor argument
    index_dtypes: tuple[torch.dtype, ...] = ()  # of the tensors in a list that it takes

    @property
    def sums_batch(self) -> bool:
        return self.takes_batch and not self.batch_axes


@dataclass(frozen=True)
class Carry:
    """A recurrent state that goes to the next time step, or its gradient to the previous one."""

    node: Node
    update: Node
    column: int | None  # holds the initial value; None for a gradient, which starts at zero


class Graph:
    def __init__(self, columns: Sequence[str]) -> None:
        self.nodes: list[Node] = []
        self.effects: list[Node] = []  # stores, writes and checks
        self.carries: list[Carry] = []
        self.constants = [0.0, 1.0]
        self.checks: list[str] = []
        self.columns: list[Column] = [*columns]
        self.slots = MAX_CONSTANTS
        self.site = Site()
        self._firsts: list[int] = []
        self._constant_slots = {0.0: 0, 1.0: 1}
        self._known: dict[object, Node] = {}

    def add(self, node: Node, pure: bool = True) -> Node:
        """Adds the node, or returns an equal one that exists already."""
        if pure:
            tables = tuple(table.values.tobytes() for table in node.tables)
            key = node.kind, node.function, node.on_rows, node.size, node.depth, node.flags, tables
            if (known := self._known.setdefault(key, node)) is not node:
                return known
        node.first, node.location = self.slots, self.site.location
        # The gap of one slot ensures that consecutive slots belong to one node.
        self.slots += node.size + 1
        if self.slots > _MAX_SLOTS:
            raise UnsupportedError("makes the record too large")
        self._firsts.append(node.first)
        self.nodes.append(node)
        self.find_parents(node)
        return node

    def find_parents(self, node: Node) -> None:
        tables = (table.values for table in node.tables if table.kind == "cells")
        node.parents = list(dict.fromkeys(p for cells in tables for p in self.owners(cells) if p))

    def owners(self, cells: Cells) -> list[Node | None]:
        """Returns the nodes that compute these cells. None stands for the constants."""
        if cells.size < 32:
            positions = sorted({bisect_right(self._firsts, c >> 2) for c in cells.ravel().tolist()})
        else:
            low, high = (
                bisect_right(self._firsts, c >> 2) for c in (int(cells.min()), int(cells.max()))
            )
            positions = [low]
            if low != high:
                found = np.searchsorted(self._firsts, cells.ravel() >> 2, "right")
                positions = np.flatnonzero(np.bincount(found)).tolist()
        return [self.nodes[position - 1] if position else None for position in positions]

    def owner(self, cells: Cells) -> Node | None:
        """Returns the node that computes all of these cells, if one does."""
        owners = self.owners(cells)
        return owners[0] if len(owners) == 1 else None

    def constant(self, values: Any) -> Cells:
        if isinstance(values, float | int):
            return np.array(self._constant_cell(float(values)), np.int32)
        distinct, positions = np.unique(np.asarray(values, np.float64), return_inverse=True)
        cells = np.array([*map(self._constant_cell, distinct.tolist())], np.int32)
        return np.asarray(cells[positions]).reshape(np.shape(values))

    def _constant_cell(self, value: float) -> int:
        slot = self._constant_slots.setdefault(value, len(self.constants))
        if slot == len(self.constants):
            if slot + 1 == MAX_CONSTANTS:
                raise UnsupportedError("makes too many constants")
            self.constants.append(value)
        return 4 * slot

    def known(self, cells: Cells) -> NDArray[np.float64] | None:
        """Returns the cells' values, if they are all constants or all row numbers."""
        owners = self.owners(cells)
        if owners == [None]:
            return np.asarray(np.array(self.constants)[cells >> 2])
        if all(owner and owner.kind == "row_number" for owner in owners):
            return np.asarray((cells & 3) - 1, np.float64)
        return None

    def of_batch_size(self, function: Callable[[int], float]) -> Cells:
        return self.read(function, 1, 1).reshape(())

    def column(self, column: Column) -> int:
        if isinstance(column, str) and column in self.columns:
            return self.columns.index(column)
        self.columns.append(column)
        return len(self.columns) - 1

    def read(self, flat: Column, rows: int, width: int) -> Cells:
        """Returns `[rows, width]` uniform cells, which each run reads from the column anew."""
        # Rows a large power of two apart would fall into few cache sets and evict each other.
        stride = width + LINE * (width % 128 == 0 and rows > 1)
        strides = plain_table([stride, 1])
        node = Node("read", rows * stride, False, [strides], count=rows, depth=width)
        node.number = self.column(flat)
        return self.add(node, pure=False).cells().reshape(rows, stride)[:, :width]

    def write(self, flat: Operand, matrix: Cells) -> None:
        """Makes each run end by writing these uniform cells to a contiguous tensor."""
        rows, width = matrix.shape
        first = int(matrix[0, 0])
        down = (int(matrix[1, 0]) - first) // 4 if rows > 1 else 0
        across = (int(matrix[0, 1]) - first) // 4 if width > 1 else 1
        expected = first + 4 * (down * np.arange(rows)[:, None] + across * np.arange(width))
        direct = min(down, across) >= 0 and (across == 1 or down == 1)
        if not (direct and self.owner(matrix) and (matrix == expected).all()):
            first, down, across = int(self.gathered(matrix.ravel())[0]), width, 1
        tables = [plain_table([down, across]), Table(np.array([first], np.int32))]
        node = Node("write", 0, False, tables, count=rows, depth=width, number=self.column(flat))
        self.effects.append(self.add(node, pure=False))

    def load(self, name: str, width: int) -> Cells:
        """Returns the `[row, width]` cells of a named input."""
        node = Node("load", width, True, count=width, number=self.column(name))
        return all_rows(self.add(node, pure=False).cells(), width).reshape(ROWS, width)

    def store(self, name: str, cells: Cells) -> None:
        """Stores `[row, ...]` cells as a named result."""
        table = Table(self.with_rows(first_row(cells, cells.size // ROWS)))
        node = Node("store", 0, True, [table], number=self.column(name))
        self.effects.append(self.add(node, pure=False))

    def carry(self, start: Cells, following: Cells, backward: bool) -> None:
        """Turns the load of `start` into a value that the neighbouring time step gives."""
        node = self.owner(start)
        assert node is not None
        cells = self.with_rows(first_row(following, node.size))
        if node in self.owners(cells):  # it must not be overwritten while it is read
            cells = self.copied(cells)
        update = self.add(Node("update", 0, True, [Table(cells)], count=node.size), pure=False)
        node.kind = "carry"
        self.carries.append(Carry(node, update, None if backward else node.number))

    def with_rows(self, cells: Cells) -> Cells:
        """Takes the first row's cells, and replaces each uniform one by a copy in the rows."""
        if not (uniform := cells & 3 == 0).any():
            return cells
        distinct, positions = np.unique(cells[uniform], return_inverse=True)
        size = len(distinct)
        spread = self.add(Node("map", size, True, [Table(distinct)], count=size, flags=1))
        cells = cells.copy()
        cells[uniform] = spread.cells()[positions]
        return cells

    def copied(self, cells: Cells) -> Cells:
        """Copies the first row's cells into consecutive slots of one node."""
        tables = [Table(self.with_rows(cells.ravel()))]
        node = self.add(Node("map", cells.size, True, tables, count=cells.size))
        return node.cells().reshape(cells.shape)

    def gathered(self, flat: Cells, function: str = "add", depth: int = 1) -> Cells:
        """Copies uniform cells into consecutive slots, or reduces each `depth` of them."""
        size = len(flat) // depth
        return self.add(Node("gather", size, False, [Table(flat)], function, size, depth)).cells()

    def lines(self, flat: Cells) -> Cells:
        """Makes uniform cells consecutive, and returns the first of each vector of 16."""
        return (flat if is_run(flat) else self.gathered(flat))[::LINE].copy()
