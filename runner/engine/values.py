"""Tensors of cells, with numpy's manners. Their arithmetic adds nodes to the graph."""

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
    mixing,
    row_stride,
)
from runner.engine.graph import Graph, Node, Table
from runner.engine.refusal import UnsupportedError

Like: TypeAlias = "Value | float | NDArray[Any]"
Axes: TypeAlias = int | Sequence[int] | None


class Value:
    """Flags are 0 and 1, and whole numbers are floats too."""

    __array_ufunc__ = None  # so that `array + value` is ours to compute

    def __init__(self, graph: Graph, cells: Any) -> None:
        self.graph = graph
        self.cells: Cells = np.asarray(cells)
        self.shape: tuple[int, ...] = self.cells.shape
        self.ndim = len(self.shape)

    def holding(self, cells: Any) -> "Value":
        return Value(self.graph, cells)

    def lift(self, other: Like) -> "Value":
        return other if isinstance(other, Value) else self.holding(self.graph.constant(other))

    def number(self) -> float | None:
        """Its value, where it is one constant."""
        known = None if self.ndim else self.graph.known(self.cells)
        return None if known is None else float(known)

    def __getitem__(self, index: Any) -> "Value":
        return self.holding(self.cells[index])

    def reshape(self, *shape: int) -> "Value":
        return self.holding(self.cells.reshape(shape))

    def expand(self, *shape: int) -> "Value":
        return self.holding(np.broadcast_to(self.cells, shape))

    def permute(self, *axes: int) -> "Value":
        return self.holding(self.cells.transpose(axes))

    def move(self, source: int | Sequence[int], to: int | Sequence[int]) -> "Value":
        return self.holding(np.moveaxis(self.cells, source, to))

    @property
    def t(self) -> "Value":
        """With the last two axes swapped."""
        return self.holding(self.cells.swapaxes(-1, -2))

    def unexpanded(self) -> "Value":
        """With a length of 1 on each axis along which it only repeats itself."""
        cells = self.cells
        for axis in range(self.ndim):
            if cells.shape[axis] > 1 and (cells == (first := cells.take([0], axis))).all():
                cells = first
        return self.holding(cells)

    def map(self, function: str, *others: Like) -> "Value":
        return elementwise(function, self, *map(self.lift, others))

    def __add__(self, other: Like) -> "Value":
        other = self.lift(other)
        a, b = self.cells, other.cells
        # Autograd joins the gradients of slices by adding tensors that are zero elsewhere.
        if not (a.all() and b.all()) and ((a == ZERO) | (b == ZERO)).all():
            return self.holding(a + b)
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

    def pick(self, if_true: Like, if_false: Like) -> "Value":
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
        """As torch reads `dim`: none, or an empty list, is all of them."""
        listed = [axes] if isinstance(axes, int) else axes or range(self.ndim)
        return sorted(axis % self.ndim for axis in listed) if self.ndim else []

    def sum(self, axes: Axes = None, keep: bool = False) -> "Value":
        return _reduced("add", self, self.axes(axes), keep)

    def max(self, axes: Axes = None, keep: bool = False) -> "Value":
        return _reduced("maximum", self, self.axes(axes), keep)

    def min(self, axes: Axes = None, keep: bool = False) -> "Value":
        return -(-self).max(axes, keep)

    def mean(self, axes: Axes = None, keep: bool = False) -> "Value":
        return self.sum(axes, keep) / self.count(axes)

    def count(self, axes: Axes = None) -> "Value":
        """How many elements a reduction over these axes takes, in a batch of any size."""
        matrix = _as_matrix(self.cells, self.axes(axes))
        depth = matrix.shape[1]
        if row_stride(matrix) % depth if has_rows(matrix) else self.graph.site.sums_batch:
            return self.holding(self.graph.by_size(lambda rows: depth // ROWS * rows))
        return self.lift(depth)

    def require_up_to(self, highest: int, what: str) -> None:
        """A run fails where an element is not from 0 to `highest`, and says `what` is wrong."""
        graph, cells = self.graph, self.unexpanded().cells
        if on_rows := has_rows(cells):
            table = graph.with_rows(first_row(cells, row_stride(cells)))
        else:
            table = graph.lines(np.resize(cells, -(-cells.size // LINE) * LINE))
        node = Node("require", 0, on_rows, [Table(table)], depth=highest, number=len(graph.checks))
        if graph.add(node) is node:
            graph.checks.append(what + graph.site.place)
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
        raise mixing()
    stride, size = row_stride(arrays[tagged.index(True)]), math.prod(shape) // ROWS
    firsts = [first_row(x, stride) if x.ndim else np.full(size, x) for x in arrays]
    firsts = [graph.with_rows(x) if rows else x for rows, x in zip(tagged, firsts, strict=True)]
    order, places = _memory_order(firsts[tagged.index(True)])
    flags = sum(1 << i for i, rows in enumerate(tagged) if not rows)
    node = Node("map", size, True, [Table(x[order]) for x in firsts], function, size, flags=flags)
    return Value(graph, all_rows(graph.add(node).cells()[places], stride).reshape(shape))


def _memory_order(cells: Cells) -> tuple[Any, Any]:
    """An order in which a permuted operand is read straight through, and its inverse."""
    if len(cells) > 2 and (cells[1:] < cells[:-1]).any():
        places = (cells - cells.min()) >> 2
        if places.max() == len(cells) - 1:
            order = np.full(len(cells), -1)
            order[places] = np.arange(len(cells))
            if order.min() == 0:
                return order, places
    return slice(None), slice(None)


def _uniform_map(graph: Graph, function: str, arrays: list[Cells], shape: Sequence[int]) -> Cells:
    single = [x.size == 1 or bool((x == x.flat[0]).all()) for x in arrays]
    if all(single):
        tables = [Table(np.array([x.flat[0]], np.int32)) for x in arrays]
        cell = graph.add(Node("map", 1, False, tables, function, 1)).cells()
        return np.broadcast_to(cell[0], shape)
    flats = [x.ravel() for x, same in zip(arrays, single, strict=True) if not same]
    if graph.site.takes_batch:  # each row repeats the same values, and must get the same cells
        matrix, places = distinct_rows(np.stack(flats, 1))
        flats = [*matrix.T]
    else:
        order, places = _memory_order(flats[0])
        flats = [flat[order] for flat in flats]
    size, rest = len(flats[0]), iter(flats)
    count = -(-size // LINE)
    tables = [
        Table(np.full(count, x.flat[0]) if same else graph.lines(next(rest)))
        for x, same in zip(arrays, single, strict=True)
    ]
    flags = sum(same << i for i, same in enumerate(single))
    node = graph.add(Node("map", size, False, tables, function, count, flags=flags))
    return node.cells()[places].reshape(shape)


def _as_matrix(cells: Cells, axes: list[int]) -> Cells:
    """`[result, term]` for a reduction over the axes."""
    if not cells.size:
        raise UnsupportedError("reduces an empty tensor")
    others = [axis for axis in range(cells.ndim) if axis not in axes]
    return cells.transpose(others + axes).reshape(-1, math.prod(cells.shape[axis] for axis in axes))


def _reduced(function: str, x: Value, axes: list[int], keep: bool) -> Value:
    graph, matrix = x.graph, _as_matrix(x.cells, axes)
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape) if keep or axis not in axes]
    if (depth := matrix.shape[1]) == 1:
        return x.holding(matrix).reshape(*shape)
    if not has_rows(matrix):
        matrix, places = distinct_rows(matrix) if graph.site.takes_batch else (matrix, slice(None))
        result = x.holding(graph.gathered(matrix.ravel(), function, depth)[places]).reshape(*shape)
        return over_all_rows(result) if function == "add" else result

    stride = row_stride(matrix)
    if (over_rows := stride % depth != 0) and depth % (ROWS * stride):
        raise mixing()
    terms = graph.with_rows(first_row(matrix, stride))
    tables, source = [Table(terms)], graph.owner(terms)
    if (
        function == "add"
        and source
        and (source.kind, source.function, source.flags) == ("map", "multiply", 0)
    ):
        function = "multiply"  # a sum of products needs no memory for them
        tables = [Table(table.values[(terms >> 2) - source.first]) for table in source.tables]
    depth //= ROWS if over_rows else 1
    size = len(terms) // depth
    kind = "total" if over_rows else "reduce"
    cells = graph.add(Node(kind, size, True, tables, function, size, depth)).cells()
    return x.holding(cells if over_rows else all_rows(cells, stride // depth)).reshape(*shape)


def over_all_rows(total: Value) -> Value:
    """A sum of uniform values, where it was over the three recorded rows, for the whole batch."""
    if not total.graph.site.sums_batch:
        return total
    return total * total.holding(total.graph.by_size(lambda rows: rows / ROWS))


def fold(terms: Value, places: NDArray[Any], shape: Sequence[int]) -> Value:
    """Adds each term to its place in a flattened tensor of zeros. A negative place drops it."""
    places, size = np.broadcast_to(places, terms.shape).ravel(), math.prod(shape)
    order = np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
    counts = np.bincount(sorted_places := places[order], minlength=size)
    table = np.full((size, max(1, counts.max())), ZERO, np.int32)
    ranks = np.arange(len(order)) - (np.cumsum(counts) - counts)[sorted_places]
    table[sorted_places, ranks] = terms.cells.ravel()[order]
    return terms.holding(table).sum(1).reshape(*shape)


def noise(graph: Graph) -> Value:
    """Uniform draws for the site's result: for each row, where that grows with the batch."""
    shape, axes = graph.site.shape, graph.site.batch_axes
    size = math.prod(shape) // (ROWS if axes else 1)
    node = Node("noise", size, bool(axes), count=size if axes else -(-size // LINE))
    node.number = sum(other.kind == "noise" for other in graph.nodes)
    cells = graph.add(node, pure=False).cells()
    if axes:
        cells = all_rows(cells, math.prod(shape[axes[0] :]) // ROWS)
    return Value(graph, cells.reshape(shape))
