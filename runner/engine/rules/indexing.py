"""Gathering, scattering, indexing and embeddings.

SIMD lanes cannot branch, so an index that depends on the data is compared with each of its possible
values. An embedding is then a product with a one-hot matrix.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from runner.engine.cells import ROWS, ZERO, all_rows, first_row, has_rows, row_stride
from runner.engine.graph import Node, Table
from runner.engine.products import matmul
from runner.engine.refusal import UnsupportedError
from runner.engine.rules.registry import rule
from runner.engine.values import Maybe, Value, fold

_MAX_ENTRIES = 4096  # for larger tables, torch's own lookup is much faster


def one_hot(index: Value, length: int) -> Value:
    """Returns a value that broadcasts to `[..., length]`."""
    if length > _MAX_ENTRIES:
        raise UnsupportedError(f"looks among {length:,} entries; the limit is {_MAX_ENTRIES:,}")
    return index.unexpanded()[..., None].eq(np.arange(length))


def _in_range(index: Value, length: int) -> Value:
    index.require_up_to(length - 1, f"an index is not from 0 to {length - 1}")
    return index


def select(candidates: Value, index: Value) -> Value:
    """Picks the candidate at each index along the last axis."""
    chosen = one_hot(index, candidates.shape[-1]).if_else(candidates, 0).sum(-1)
    return chosen.expand(*np.broadcast_shapes(candidates.shape[:-1], index.shape))


def _beside(x: Value, dim: int, index: Value) -> Any:
    """Returns the slices of `x` that an index of `gather` or `scatter` can reach."""
    return tuple(slice(None if axis == dim % x.ndim else n) for axis, n in enumerate(index.shape))


@rule("gather")
def gather(x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    x = x[_beside(x, dim, index)]
    if (known := x.graph.known(index.cells)) is not None:
        return x.with_cells(np.take_along_axis(x.cells, known.astype(int), dim))
    index = _in_range(index, x.shape[dim]).movedim(dim, -1)
    return select(x.movedim(dim, -1)[..., None, :], index).movedim(-1, dim)


def _scattered(index: Value, values: Value, length: int) -> Value:
    """Adds each value at its index into zeros, along the last axis."""
    graph, depth = index.graph, index.shape[-1]
    stride = row_stride(index.cells) if has_rows(index.cells) else 1
    if depth < 4 or stride % depth:
        terms = one_hot(index, length).if_else(values[..., None], 0)
        return terms.expand(*index.shape, length).sum(-2)
    tables = [Table(graph.with_rows(first_row(x.cells, stride))) for x in (index, values)]
    count = index.cells.size // ROWS // depth
    node = Node("scatter", count * length, True, tables, count=count, depth=depth, number=length)
    cells = all_rows(graph.add(node).cells(), stride // depth * length)
    return index.with_cells(cells.reshape(*index.shape[:-1], length))


def _source(source: Value, index: Value) -> Value:
    return source[tuple(map(slice, index.shape))] if source.ndim else source.expand(*index.shape)


@rule("scatter_add")
def scatter_add(x: Value, dim: int, index: Value, source: Value) -> Value:
    index, source = _in_range(index, x.shape[dim]), _source(source, index)
    added = _scattered(index.movedim(dim, -1), source.movedim(dim, -1), x.shape[dim])
    cells, part = x.cells.copy(), _beside(x, dim, index)
    cells[part] = (x[part] + added.movedim(-1, dim)).cells
    return x.with_cells(cells)


@rule("scatter")
def _scatter(x: Value, dim: int, index: Value, source: Value, reduce: str | None = None) -> Value:
    if reduce == "add":
        return scatter_add(x, dim, index, source)
    if reduce:
        raise UnsupportedError(f"reduces by {reduce}")
    cells, part = x.cells.copy(), _beside(x, dim, index)
    result, source = x[part].movedim(dim, -1), _source(source, index).movedim(dim, -1)
    index = _in_range(index, x.shape[dim]).movedim(dim, -1)
    for i in range(index.shape[-1]):  # in order, so that the last of equal indices wins
        result = one_hot(index[..., i], x.shape[dim]).if_else(source[..., i, None], result)
    cells[part] = result.movedim(-1, dim).cells
    return x.with_cells(cells)


class _Indexed:
    """The elements that `x[indices]` may read.

    `positions` has their flat indices, `[..., candidate]`, and `choice` says which to take.
    """

    def __init__(self, x: Value, indices: Sequence[Maybe]) -> None:
        if torch.bool in x.graph.site.index_dtypes:
            raise UnsupportedError("selects by a mask, so that a shape depends on the data")
        given = {axis: index for axis, index in enumerate(indices) if index}
        shape = np.broadcast_shapes(*(index.shape for index in given.values()))
        known = {axis: x.graph.known(index.cells) for axis, index in given.items()}
        lengths = [x.shape[axis] for axis in given if known[axis] is None]
        grids = iter(np.indices(lengths).reshape(len(lengths), math.prod(lengths)))
        lookups: list[NDArray[Any]] = []
        choice = x.lift(0).expand(*shape)
        for axis, index in given.items():
            if (values := known[axis]) is not None:
                lookups.append(np.broadcast_to(values, shape).astype(int)[..., None])
                continue
            lookups.append(next(grids))
            index = _in_range(index + (index < 0) * x.shape[axis], x.shape[axis])
            choice = choice * x.shape[axis] + index if choice.cells.any() else index.expand(*shape)
        numbered = np.arange(x.cells.size).reshape(x.shape)
        positions = np.moveaxis(numbered, [*given], range(len(given)))[tuple(lookups)]
        trailing = positions.shape[-1 - x.ndim + len(given) :]
        positions = np.broadcast_to(positions, (*shape, *trailing))
        self.is_lookup = len(lengths) == len(given) == 1 and not has_rows(x.cells)
        # The indices' axes stay where they were, unless a slice lies between them.
        first = min(given) if max(given) - min(given) < len(given) else 0
        self.axes = [*range(len(shape))], [*range(first, first + len(shape))]
        self.shape, self.axis = shape, min(given)
        self.positions = np.moveaxis(np.moveaxis(positions, len(shape), -1), *self.axes)
        self.choice = choice.reshape(*shape, *[1] * (x.ndim - len(given))).movedim(*self.axes)


def _one_hot_rows(index: Value, length: int) -> Value:
    return one_hot(index, length).expand(*index.shape, length).reshape(-1, length)


@rule("index")
def _index(x: Value, indices: Sequence[Maybe]) -> Value:
    found = _Indexed(x, indices)
    if found.positions.shape[-1] == 1:
        return x.with_cells(x.cells.ravel()[found.positions[..., 0]])
    if not found.is_lookup:
        return select(x.with_cells(x.cells.ravel()[found.positions]), found.choice)
    table = x.movedim(found.axis, 0)
    rows = matmul(_one_hot_rows(found.choice, table.shape[0]), table.reshape(table.shape[0], -1))
    return rows.reshape(*found.shape, *table.shape[1:]).movedim(*found.axes)


@rule("index_put", "_index_put_impl")
def _index_put(
    x: Value, indices: Sequence[Maybe], values: Value, accumulate: bool, unsafe: bool = False
) -> Value:
    is_masked_fill = x.graph.site.index_dtypes == (torch.bool,) and values.cells.size == 1
    if is_masked_fill and (mask := indices[-1]):
        mask = mask.reshape(*mask.shape, *[1] * (x.ndim - len(indices) + 1 - mask.ndim))
        return mask.if_else(x + values.reshape() if accumulate else values.reshape(), x)
    found = _Indexed(x, indices)
    values, length = values.expand(*found.positions.shape[:-1]), found.positions.shape[-1]
    if length == 1 and not accumulate:
        cells = x.cells.ravel().copy()
        cells[found.positions[..., 0]] = values.cells
        return x.with_cells(cells)
    if found.is_lookup and accumulate and has_rows(found.choice.cells):
        rows = values.movedim(*found.axes[::-1]).reshape(math.prod(found.shape), -1)
        table = matmul(_one_hot_rows(found.choice, length).t, rows)
        return x + table.reshape(*x.movedim(found.axis, 0).shape).movedim(0, found.axis)
    hits = one_hot(found.choice, length).expand(*found.positions.shape)
    terms = hits.if_else(values[..., None], 0) if length > 1 else values[..., None]
    sums = fold(terms, found.positions, x.shape)
    if accumulate:
        return x + sums
    counts = fold(hits, found.positions, x.shape)  # torch leaves open which of equal indices wins
    return counts.if_else(sums / counts, x)


def _along(x: Value, dim: int, index: Value) -> list[Maybe]:
    return [*[None] * (dim % x.ndim), index.reshape(-1)]


@rule("index_select")
def _index_select(x: Value, dim: int, index: Value) -> Value:
    return _index(x, _along(x, dim, index))


@rule("index_add")
def _index_add(x: Value, dim: int, index: Value, source: Value, alpha: Value) -> Value:
    return _index_put(x, _along(x, dim, index), source * alpha, accumulate=True)


@rule("embedding")
def _embedding(weight: Value, index: Value, *options: object) -> Value:
    if (known := weight.graph.known(index.cells)) is not None:
        return weight[known.astype(int)]
    return matmul(_one_hot_rows(_in_range(index, weight.shape[0]), weight.shape[0]), weight)


@rule("embedding_dense_backward")
def _embedding_backward(
    grad: Value, index: Value, length: int, padding: int, scale_by_freq: bool
) -> Value:
    if scale_by_freq:
        raise UnsupportedError("scales its gradient by frequency")
    grad = grad.reshape(index.cells.size, -1)
    if (known := grad.graph.known(index.cells)) is not None:
        width = grad.shape[1]
        positions = width * known.astype(int).reshape(-1, 1) + np.arange(width)
        table = fold(grad, positions, (length, width))
    else:
        table = matmul(_one_hot_rows(index, length).t, grad)
    is_padding = np.arange(length)[:, None] == padding
    return grad.with_cells(np.where(is_padding, np.int32(ZERO), table.cells))
