"""Matrix products of values. The instruction depends on which axis is the batch axis."""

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
    mixed_rows_error,
    row_stride,
    whole_lines,
)
from runner.engine.graph import Graph, Node, Table, plain_table
from runner.engine.values import Value, over_all_rows

RELU, ACCUMULATE = 1, 2  # a product's flags


def matmul(a: Value, b: Value, bias: Value | None = None) -> Value:
    """Multiplies `[m, k]` by `[k, n]`, and adds a bias that broadcasts to `[m, n]`."""
    graph, (m, k), n = a.graph, a.shape, b.shape[1]
    if not has_rows(a.cells):
        product = matmul(b.t, a.t).t if has_rows(b.cells) else _uniform_product(a, b)
    elif (stride := row_stride(a.cells)) % k:
        product = a.with_cells(_outer(graph, a.cells, b.cells.T, stride))
    else:
        biases = None
        per_output = bias and bias.cells.size in (1, n) and bias.shape[-1:] != (1,)
        if bias and per_output and not has_rows(bias.cells):
            biases, bias = np.broadcast_to(bias.cells.ravel(), n), None
        results = np.arange(n), n * np.arange(m // ROWS)
        inputs = first_row(a.cells, stride).reshape(-1, k)
        tables = _tables(graph, inputs, b.cells.T, results, biases)
        node = Node("product", m // ROWS * n, True, tables)
        product = a.with_cells(all_rows(graph.add(node).cells(), stride // k * n).reshape(m, n))
    return product + bias if bias else product


def matmul_into(a: Value, b: Value, rows: Cells, positions: Cells, size: int) -> Cells:
    """Adds up the elements of `a @ b` in `size` new slots, and returns the first row's cells.

    For one row of the batch, element [p, n] goes to `positions[p] + rows[n]`.
    """
    stride = row_stride(a.cells)
    if stride % a.shape[1]:
        raise mixed_rows_error()
    inputs = first_row(a.cells, stride).reshape(-1, a.shape[1])
    tables = _tables(a.graph, inputs, b.cells.T, (rows, positions), None)
    return a.graph.add(Node("product", size, True, tables, count=size, flags=ACCUMULATE)).cells()


def _steps(cells: Cells, unit: int) -> Table:
    """Returns each cell's offset from the first, where a slot has `unit` floats."""
    return plain_table((cells - cells[0]) // 4 * unit)


def _addressable(graph: Graph, inputs: Cells) -> Cells:
    """Copies `[position, feature]` cells unless one offset for each axis can address them."""
    inputs = graph.with_rows(inputs)
    fits = len(inputs) == 1 or (graph.owner(inputs) and is_separable(inputs))
    return inputs if fits else graph.copied(inputs)


def _weight_tables(graph: Graph, weights: Cells) -> list[Table]:
    """Returns the offset tables of `[output, input]` weights."""
    if has_rows(weights):
        raise mixed_rows_error()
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
        plain_table(LINE * results[1]),
        plain_table([]) if biases is None else Table(biases.copy()),
    ]


def _outer(graph: Graph, a: Cells, b: Cells, stride: int) -> Cells:
    """Multiplies `[m, k]` by the transpose of `[n, k]`, where k runs over the batch."""
    if a.shape[1] % (ROWS * stride):
        raise mixed_rows_error()
    a, b = (first_row(x, stride).reshape(len(x), -1).T for x in (a, b))  # [position, feature]

    def cost(floats: Cells, lines: Cells) -> int:
        """Transposing a line takes about as long as multiplying it by four floats."""
        return whole_lines(lines.shape[1]) * int(floats.shape[1] + 4)

    # On a near tie, keep autograd's order, which is the parameter's and is faster to write.
    if swapped := cost(b, a) < 0.98 * cost(a, b):
        a, b = b, a
    a, count = _addressable(graph, a), b.shape[1]
    width = whole_lines(count)
    tables = [Table(a[0].copy()), _steps(a[:, 0], LINE), Table(graph.with_rows(b.ravel()))]
    tables.append(plain_table(width * np.arange(a.shape[1])))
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
    width = whole_lines(n)
    padded = np.full((k, width), ZERO, np.int32)
    padded[:, :n] = right
    starts = graph.lines(padded.ravel()).reshape(k, -1)
    lines = plain_table(range(0, width, LINE))
    results = Table(np.arange(0, m * width, width, dtype=np.int32), "own")
    tables = [*_weight_tables(graph, left), Table(starts[:, 0].copy()), lines, results, lines]
    cells = graph.add(Node("product", m * width, False, tables)).cells().reshape(m, width)[:, :n]
    return over_all_rows(a.with_cells(cells[rows][:, columns]))


def batched_matmul(a: Value, b: Value) -> Value:
    """Multiplies `[matrix, m, k]` by `[matrix, k, n]`."""
    count, m, k = a.shape
    if (b.cells == b.cells[0]).all():
        return matmul(a.reshape(count * m, k), b[0]).reshape(count, m, -1)
    if (a.cells == a.cells[0]).all():
        return batched_matmul(b.t, a.t).t
    if any(has_rows(x) and row_stride(x) % x[0].size == 0 for x in (a.cells, b.cells)):
        return (a[:, :, None] * b.t[:, None]).sum(3)  # each row has matrices of its own
    return a.with_cells(np.stack([matmul(a[i], b[i]).cells for i in range(count)]))
