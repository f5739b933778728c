"""`Value` is a symbolic tensor with a numpy-like interface. Its arithmetic adds graph nodes."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runner.engine.cells import (
    LINE,
    ONE,
    ROWS,
    ZERO,
    Cells,
    all_rows,
    distinct_rows,
    first_row,
    has_rows,
    mixed_rows_error,
    row_stride,
    whole_lines,
)
from runner.engine.graph import Graph, Node, Table
from runner.engine.refusal import UnsupportedError

Like: TypeAlias = "Value | float | NDArray[Any]"
Maybe: TypeAlias = "Value | None"
Axes: TypeAlias = int | Sequence[int] | None


class Value:
    """A tensor of cells. Every element is a float32, and a bool is 0 or 1."""

    __array_ufunc__ = None  # so that `array + value` calls __radd__

    def __init__(self, graph: Graph, cells: Any) -> None:
        self.graph = graph
        self.cells: Cells = np.asarray(cells)
        self.shape: tuple[int, ...] = self.cells.shape
        self.ndim = len(self.shape)

    def with_cells(self, cells: Any) -> "Value":
        return Value(self.graph, cells)

    def lift(self, other: Like) -> "Value":
        return other if isinstance(other, Value) else self.with_cells(self.graph.constant(other))

    def number(self) -> float | None:
        """Returns the value of a constant scalar, and otherwise None."""
        known = None if self.ndim else self.graph.known(self.cells)
        return None if known is None else float(known)

    def __getitem__(self, index: Any) -> "Value":
        return self.with_cells(self.cells[index])

    def reshape(self, *shape: int) -> "Value":
        return self.with_cells(self.cells.reshape(shape))

    def expand(self, *shape: int) -> "Value":
        return self.with_cells(np.broadcast_to(self.cells, shape))

    def movedim(self, source: int | Sequence[int], to: int | Sequence[int]) -> "Value":
        return self.with_cells(np.moveaxis(self.cells, source, to))

    def split(self, parts: int, axis: int) -> list["Value"]:
        return [*map(self.with_cells, np.split(self.cells, parts, axis))]

    @property
    def t(self) -> "Value":
        """Swaps the last two axes."""
        return self.with_cells(self.cells.swapaxes(-1, -2))

    def unexpanded(self) -> "Value":
        """Undoes broadcasting: an axis along which the cells repeat gets a length of 1."""
        cells = self.cells
        for axis in range(self.ndim):
            if cells.shape[axis] > 1 and (cells == (first := cells.take([0], axis))).all():
                cells = first
        return self.with_cells(cells)

    def map(self, function: str, *others: Like) -> "Value":
        return elementwise(function, self, *map(self.lift, others))

    def __add__(self, other: Like) -> "Value":
        other = self.lift(other)
        a, b = self.cells, other.cells
        # Autograd joins the gradients of slices by adding tensors that are zero elsewhere.
        if not (a.all() and b.all()) and ((a == ZERO) | (b == ZERO)).all():
            return self.with_cells(a + b)
        return self.map("add", other)

    def __mul__(self, other: Like) -> "Value":
        other = self.lift(other)
        for factor, rest in ((other, self), (self, other)):
            if factor.cells.flat[0] == ONE and (factor.cells == ONE).all():
                return rest.expand(*np.broadcast_shapes(self.shape, other.shape))
        return self.map("multiply", other)

    def __truediv__(self, other: Like) -> "Value":
        other = self.lift(other)
        return self if not other.ndim and other.cells == ONE else self.map("divide", other)

    def __sub__(self, other: Like) -> "Value":
        other = self.lift(other)
        return self if not other.ndim and other.cells == ZERO else self.map("subtract", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Like) -> "Value":
        return self.lift(other) - self

    def __rtruediv__(self, other: Like) -> "Value":
        return self.lift(other) / self

    def __neg__(self) -> "Value":
        return self * -1

    def __abs__(self) -> "Value":
        return self.map("abs")

    def __lt__(self, other: "Value | float") -> "Value":
        return self.map("less", other)

    def __le__(self, other: "Value | float") -> "Value":
        return self.map("less_equal", other)

    def __gt__(self, other: "Value | float") -> "Value":
        return self.lift(other) < self

    def __ge__(self, other: "Value | float") -> "Value":
        return self.lift(other) <= self

    def eq(self, other: Like) -> "Value":
        return self.map("equal", other)

    def ne(self, other: Like) -> "Value":
        return self.map("not_equal", other)

    def if_else(self, if_true: Like, if_false: Like) -> "Value":
        return self.map("where", if_true, if_false)

    def clamp(self, low: Like, high: Like) -> "Value":
        return self.map("clamp", low, high)

    def exp(self) -> "Value":
        return self.map("exp")

    def log(self) -> "Value":
        return self.map("log")

    def sqrt(self) -> "Value":
        return self.map("sqrt")

    def square(self) -> "Value":
        return self * self

    def axes(self, axes: Axes) -> list[int]:
        """Normalises `dim` as torch does: None or an empty list means all axes."""
        listed = [axes] if isinstance(axes, int) else axes or range(self.ndim)
        return sorted(axis % self.ndim for axis in listed) if self.ndim else []

    def sum(self, axes: Axes = None, keepdim: bool = False) -> "Value":
        return _reduced("add", self, self.axes(axes), keepdim)

    def max(self, axes: Axes = None, keepdim: bool = False) -> "Value":
        return _reduced("maximum", self, self.axes(axes), keepdim)

    def min(self, axes: Axes = None, keepdim: bool = False) -> "Value":
        return -(-self).max(axes, keepdim)

    def mean(self, axes: Axes = None, keepdim: bool = False) -> "Value":
        return self.sum(axes, keepdim) / self.count(axes)

    def count(self, axes: Axes = None) -> "Value":
        """Returns how many elements a reduction over these axes takes, for any batch size."""
        matrix = _as_matrix(self.cells, self.axes(axes))
        depth = matrix.shape[1]
        if row_stride(matrix) % depth if has_rows(matrix) else self.graph.site.sums_batch:
            return self.with_cells(self.graph.of_batch_size(lambda rows: depth // ROWS * rows))
        return self.lift(depth)

    def require_up_to(self, highest: int, what: str) -> None:
        """Makes a run fail with the message `what` if an element is not from 0 to `highest`."""
        graph, cells = self.graph, self.unexpanded().cells
        if on_rows := has_rows(cells):
            table = graph.with_rows(first_row(cells, row_stride(cells)))
        else:
            table = graph.lines(np.resize(cells, whole_lines(cells.size)))
        node = Node("require", 0, on_rows, [Table(table)], depth=highest, number=len(graph.checks))
        if graph.add(node) is node:
            graph.checks.append(what + graph.site.location)
            graph.effects.append(node)


def elementwise(function: str, *operands: Value) -> Value:
    graph, shapes = operands[0].graph, {x.shape for x in operands} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else max(shapes, default=())
    tagged = [has_rows(x.cells) for x in operands]
    arrays = [
        x.cells if x.shape in (shape, ()) else np.broadcast_to(x.cells, shape) for x in operands
    ]
    if not any(tagged):
        return Value(graph, _uniform_map(graph, function, arrays, shape))
    if any(rows and not cells.ndim for rows, cells in zip(tagged, arrays, strict=True)):
        raise mixed_rows_error()
    stride, size = row_stride(arrays[tagged.index(True)]), math.prod(shape) // ROWS
    firsts = [first_row(x, stride) if x.ndim else np.full(size, x) for x in arrays]
    firsts = [graph.with_rows(x) if rows else x for rows, x in zip(tagged, firsts, strict=True)]
    order, positions = _memory_order(firsts[tagged.index(True)])
    flags = sum(1 << i for i, rows in enumerate(tagged) if not rows)
    node = Node("map", size, True, [Table(x[order]) for x in firsts], function, size, flags=flags)
    return Value(graph, all_rows(graph.add(node).cells()[positions], stride).reshape(shape))


def _memory_order(cells: Cells) -> tuple[Any, Any]:
    """Returns the order that reads a permuted operand sequentially, and its inverse."""
    if len(cells) > 2 and (cells[1:] < cells[:-1]).any():
        positions = (cells - cells.min()) >> 2
        if positions.max() == len(cells) - 1:
            order = np.full(len(cells), -1)
            order[positions] = np.arange(len(cells))
            if order.min() == 0:
                return order, positions
    return slice(None), slice(None)


def _uniform_map(graph: Graph, function: str, arrays: list[Cells], shape: Sequence[int]) -> Cells:
    single = [x.size == 1 or bool((x == x.flat[0]).all()) for x in arrays]
    if all(single):
        tables = [Table(np.array([x.flat[0]], np.int32)) for x in arrays]
        cell = graph.add(Node("map", 1, False, tables, function, 1)).cells()
        return np.broadcast_to(cell[0], shape)
    flats = [x.ravel() for x, same in zip(arrays, single, strict=True) if not same]
    if graph.site.takes_batch:  # each row repeats the same values, and must get the same cells
        matrix, positions = distinct_rows(np.stack(flats, 1))
        flats = [*matrix.T]
    else:
        order, positions = _memory_order(flats[0])
        flats = [flat[order] for flat in flats]
    size, rest = len(flats[0]), iter(flats)
    count = math.ceil(size / LINE)
    tables = [
        Table(np.full(count, x.flat[0]) if same else graph.lines(next(rest)))
        for x, same in zip(arrays, single, strict=True)
    ]
    flags = sum(same << i for i, same in enumerate(single))
    node = graph.add(Node("map", size, False, tables, function, count, flags=flags))
    return node.cells()[positions].reshape(shape)


def _as_matrix(cells: Cells, axes: list[int]) -> Cells:
    """Reshapes to `[result, term]` for a reduction over the axes."""
    if not cells.size:
        raise UnsupportedError("reduces an empty tensor")
    others = [axis for axis in range(cells.ndim) if axis not in axes]
    return cells.transpose(others + axes).reshape(-1, math.prod(cells.shape[axis] for axis in axes))


def _reduced(function: str, x: Value, axes: list[int], keepdim: bool) -> Value:
    graph, matrix = x.graph, _as_matrix(x.cells, axes)
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdim or i not in axes]
    if (depth := matrix.shape[1]) == 1:
        return x.with_cells(matrix).reshape(*shape)
    if not has_rows(matrix):
        matrix, inverse = distinct_rows(matrix) if graph.site.takes_batch else (matrix, slice(None))
        cells = graph.gathered(matrix.ravel(), function, depth)[inverse]
        result = x.with_cells(cells).reshape(*shape)
        return over_all_rows(result) if function == "add" else result

    stride = row_stride(matrix)
    if (over_rows := stride % depth != 0) and depth % (ROWS * stride):
        raise mixed_rows_error()
    terms = graph.with_rows(first_row(matrix, stride))
    tables, source = [Table(terms)], graph.owner(terms)
    of_products = source and (source.kind, source.function, source.flags) == ("map", "multiply", 0)
    if source and of_products and function == "add":
        function = "multiply"  # a dot product, which does not store its terms
        tables = [Table(table.values[(terms >> 2) - source.first]) for table in source.tables]
    depth //= ROWS if over_rows else 1
    size = len(terms) // depth
    kind = "total" if over_rows else "reduce"
    cells = graph.add(Node(kind, size, True, tables, function, size, depth)).cells()
    return x.with_cells(cells if over_rows else all_rows(cells, stride // depth)).reshape(*shape)


def over_all_rows(total: Value) -> Value:
    """Scales a sum of uniform values over the three recorded rows up to the real batch size."""
    if not total.graph.site.sums_batch:
        return total
    return total * total.with_cells(total.graph.of_batch_size(lambda rows: rows / ROWS))


def fold(terms: Value, positions: NDArray[Any], shape: Sequence[int]) -> Value:
    """Adds each term at its flat index into zeros. A negative index drops the term."""
    positions, size = np.broadcast_to(positions, terms.shape).ravel(), math.prod(shape)
    order = np.argsort(positions, kind="stable")[np.count_nonzero(positions < 0) :]
    counts = np.bincount(sorted_positions := positions[order], minlength=size)
    table = np.full((size, max(1, counts.max())), ZERO, np.int32)
    ranks = np.arange(len(order)) - (np.cumsum(counts) - counts)[sorted_positions]
    table[sorted_positions, ranks] = terms.cells.ravel()[order]
    return terms.with_cells(table).sum(1).reshape(*shape)


def noise(graph: Graph) -> Value:
    """Returns uniform random numbers in the current operation's shape."""
    shape, axes = graph.site.shape, graph.site.batch_axes
    size = math.prod(shape) // (ROWS if axes else 1)
    node = Node("noise", size, bool(axes), count=size if axes else math.ceil(size / LINE))
    node.number = sum(other.kind == "noise" for other in graph.nodes)
    cells = graph.add(node, pure=False).cells()
    if axes:
        cells = all_rows(cells, math.prod(shape[axes[0] :]) // ROWS)
    return Value(graph, cells.reshape(shape))
