"""Matrix products of values. Which instruction computes one depends on where the batch is."""

from typing import Any

import numpy as np

from runner.engine.cells import (
    LINE,
    ROWS,
    ZERO,
    Cells,
    all_rows,
    distinct_rows,
    first_row,
    has_rows,
    is_separable,
    mixing,
    row_stride,
)
from runner.engine.graph import Graph, Node, Table
from runner.engine.values import Value, over_all_rows

RELU, ACCUMULATE = 1, 2  # a product's flags
_NO_TABLE = Table(np.zeros(0, np.int32), "plain")


def matmul(a: Value, b: Value, bias: Value | None = None) -> Value:
    """`[m, k]` times `[k, n]`, plus anything that broadcasts to `[m, n]`."""
    graph, (m, k), n = a.graph, a.shape, b.shape[1]
    if not has_rows(a.cells):
        product = matmul(b.t, a.t).t if has_rows(b.cells) else _uniform_product(a, b)
    elif (stride := row_stride(a.cells)) % k:
        product = a.holding(_outer(graph, a.cells, b.cells.T, stride))
    else:
        biases = None
        if (
            bias
            and bias.cells.size in (1, n)
            and bias.shape[-1:] != (1,)
            and not has_rows(bias.cells)
        ):
            biases, bias = np.broadcast_to(bias.cells.ravel(), n), None
        places = m // ROWS
        results = np.arange(n), n * np.arange(places)
        node = Node("product", places * n, True)
        node.tables = _tables(
            graph, first_row(a.cells, stride).reshape(-1, k), b.cells.T, results, biases
        )
        product = a.holding(all_rows(graph.add(node).cells(), stride // k * n).reshape(m, n))
    return product + bias if bias else product


def matmul_into(a: Value, b: Value, rows: Cells, places: Cells, size: int) -> Cells:
    """Adds up the elements of `a @ b` in `size` new slots, and returns the first row's cells.

    Of one row of the batch, element [p, n] goes to `places[p] + rows[n]`.
    """
    stride = row_stride(a.cells)
    if stride % a.shape[1]:
        raise mixing()
    inputs = first_row(a.cells, stride).reshape(-1, a.shape[1])
    tables = _tables(a.graph, inputs, b.cells.T, (rows, places), None)
    return a.graph.add(Node("product", size, True, tables, count=size, flags=ACCUMULATE)).cells()


def _steps(cells: Cells, unit: int) -> Table:
    """How many floats each cell lies after the first, where a slot is `unit` of them."""
    return Table(((cells - cells[0]) // 4 * unit).astype(np.int32), "plain")


def _addressable(graph: Graph, inputs: Cells) -> Cells:
    """`[place, feature]`, such that an offset for each axis finds any element."""
    inputs = graph.with_rows(inputs)
    fits = len(inputs) == 1 or (graph.owner(inputs) and is_separable(inputs))
    return inputs if fits else graph.copied(inputs)


def _weight_tables(graph: Graph, weights: Cells) -> list[Table]:
    """For `[output, input]`."""
    if has_rows(weights):
        raise mixing()
    if not (graph.owner(weights) and is_separable(weights)):
        weights = graph.gathered(weights.ravel()).reshape(weights.shape)
    return [Table(weights[:, 0].copy()), _steps(weights[0], 1)]


def _tables(
    graph: Graph, inputs: Cells, weights: Cells, results: tuple[Any, Any], biases: Cells | None
) -> list[Table]:
    inputs = _addressable(graph, inputs)
    return [
        *_weight_tables(graph, weights),
        Table(inputs[0].copy()),
        _steps(inputs[:, 0], LINE),
        Table((LINE * results[0]).astype(np.int32), "own"),
        Table((LINE * results[1]).astype(np.int32), "plain"),
        _NO_TABLE if biases is None else Table(biases.copy()),
    ]


def _outer(graph: Graph, a: Cells, b: Cells, stride: int) -> Cells:
    """`[m, k]` times the transpose of `[n, k]`, where k runs over the batch."""
    if a.shape[1] % (ROWS * stride):
        raise mixing()
    a, b = (first_row(x, stride).reshape(len(x), -1).T for x in (a, b))  # [place, feature]

    def cost(floats: Cells, lines: Cells) -> int:
        """A line is transposed in about the time in which it is multiplied by four floats."""
        return int(-(-lines.shape[1] // LINE) * (floats.shape[1] + 4))

    # Autograd puts last the axis that the parameter has last, and that is written sooner.
    if swapped := cost(b, a) < 0.98 * cost(a, b):
        a, b = b, a
    a, count = _addressable(graph, a), b.shape[1]
    width = -(-count // LINE) * LINE
    tables = [Table(a[0].copy()), _steps(a[:, 0], LINE), Table(graph.with_rows(b.ravel()))]
    tables.append(Table(width * np.arange(a.shape[1], dtype=np.int32), "plain"))
    node = graph.add(Node("outer", a.shape[1] * width, True, tables, count=count))
    cells = node.cells().reshape(-1, width)[:, :count]
    return cells.T if swapped else cells


def _uniform_product(a: Value, b: Value) -> Value:
    graph, left, right = a.graph, a.cells, b.cells
    rows = columns = np.s_[:]
    if graph.site.takes_batch:  # each row repeats the same values, and must get the same cells
        (left, rows), (right, columns) = distinct_rows(left), distinct_rows(right.T)  # type: ignore[assignment]
        right = right.T
    (m, k), n = left.shape, right.shape[1]
    width = -(-n // LINE) * LINE
    padded = np.full((k, width), ZERO, np.int32)
    padded[:, :n] = right
    starts = graph.lines(padded.ravel()).reshape(k, -1)
    places = Table(np.arange(0, width, LINE, dtype=np.int32), "plain")
    results = Table(np.arange(0, m * width, width, dtype=np.int32), "own")
    tables = [*_weight_tables(graph, left), Table(starts[:, 0].copy()), places, results, places]
    cells = graph.add(Node("product", m * width, False, tables)).cells().reshape(m, width)[:, :n]
    return over_all_rows(a.holding(cells[rows][:, columns]))


def batched_matmul(a: Value, b: Value) -> Value:
    """`[matrix, m, k]` times `[matrix, k, n]`."""
    count, m, k = a.shape
    if (b.cells == b.cells[0]).all():
        return matmul(a.reshape(count * m, k), b[0]).reshape(count, m, -1)
    if (a.cells == a.cells[0]).all():
        return batched_matmul(b.t, a.t).t
    if any(has_rows(x) and row_stride(x) % x[0].size == 0 for x in (a.cells, b.cells)):
        return (a[:, :, None] * b.t[:, None]).sum(3)  # each row has matrices of its own
    return a.holding(np.stack([matmul(a[i], b[i]).cells for i in range(count)]))
