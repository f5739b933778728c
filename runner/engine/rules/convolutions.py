"""Convolutions and pooling. Both read windows of an image `[sample, channel, *sides]`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from runner.engine.cells import ROWS, ZERO, all_rows, first_row, has_rows, row_stride
from runner.engine.products import matmul, matmul_into
from runner.engine.rules.reductions import first_index_of
from runner.engine.rules.registry import rule
from runner.engine.values import Maybe, Value, fold

Lengths = Sequence[int]


@dataclass(frozen=True)
class _Windows:
    """The sliding windows over one channel. A *tap* is one element of a window."""

    sides: Lengths
    counts: Lengths
    kernel: Lengths
    stride: Lengths
    padding: Lengths
    dilation: Lengths

    def _each(self, lengths: Lengths) -> NDArray[Any]:
        return np.broadcast_to(np.array(lengths), len(self.sides))

    @property
    def widths(self) -> list[tuple[int, int]]:
        """The padding before and after each side."""
        before = self._each(self.padding)
        last_corner = (self._each(self.counts) - 1) * self.stride
        reach = (self._each(self.kernel) - 1) * self.dilation + 1
        after = np.maximum(0, last_corner + reach - before - self.sides)
        return [*zip(before.tolist(), after.tolist(), strict=True)]

    @property
    def padded_sides(self) -> list[int]:
        return [side + sum(width) for side, width in zip(self.sides, self.widths, strict=True)]

    def padded(self, image: NDArray[Any], fill: int) -> NDArray[Any]:
        """Pads the image, and flattens its sides into one axis."""
        first = image.ndim - len(self.sides)
        image = np.pad(image, [(0, 0)] * first + self.widths, constant_values=fill)
        return image.reshape(*image.shape[:first], -1)

    def _positions(self, counts: Lengths, steps: Lengths) -> NDArray[Any]:
        grid = np.indices(self._each(counts).tolist()).reshape(len(self.sides), -1)
        coordinates = grid * self._each(steps)[:, None]
        return np.asarray(np.ravel_multi_index(coordinates, self.padded_sides))

    def corners(self) -> NDArray[Any]:
        """Returns the index of each window's first element in the padded image."""
        return self._positions(self.counts, self.stride)

    def taps(self) -> NDArray[Any]:
        """Returns the offset of each tap from its window's corner."""
        return self._positions(self.kernel, self.dilation)

    def of(self, padded: NDArray[Any]) -> NDArray[Any]:
        """Cuts a padded image into `[..., window, tap]`."""
        return padded[..., self.corners()[:, None] + self.taps()]

    def sources(self) -> NDArray[Any]:
        """Returns `[window, tap]` indices into the unpadded image, with -1 for the padding."""
        return self.of(self.padded(np.arange(math.prod(self.sides)).reshape(self.sides), -1))


def _unfolded(image: Value, windows: _Windows) -> Value:
    """Returns `[sample * window, channel * tap]`, as im2col does, with at most one copy."""
    graph, cells = image.graph, windows.padded(image.cells, ZERO)
    if has_rows(cells) and not graph.owner(cells):
        stride = row_stride(cells)
        cells = all_rows(graph.copied(first_row(cells, stride)), stride).reshape(cells.shape)
    unfolded = windows.of(cells).swapaxes(1, 2)
    return image.with_cells(unfolded.reshape(math.prod(unfolded.shape[:2]), -1))


def _by_window(image: Value) -> Value:
    """Returns `[sample * window, channel]`."""
    return image.movedim(1, -1).reshape(-1, image.shape[1])


def _flat(weight: Value) -> Value:
    return weight.reshape(weight.shape[0], -1)


def _correlate(windows: _Windows, image: Value, weight: Value, bias: Maybe = None) -> Value:
    taps = math.prod(weight.shape[2:])
    order = np.arange(weight.shape[1] * taps)
    if weight.shape[1] > weight.shape[-1]:  # the longer axis goes innermost in the sum
        order = order.reshape(-1, taps).T.ravel()
    result = matmul(_unfolded(image, windows)[:, order], _flat(weight)[:, order].t, bias)
    return result.reshape(image.shape[0], *windows.counts, -1).movedim(-1, 1)


def _conv_transpose(windows: _Windows, result: Value, weight: Value) -> Value:
    """Transposes `_correlate`: adds each window's values to the pixels that the window covers."""
    samples, channels, area = result.shape[0], weight.shape[1], math.prod(windows.padded_sides)
    inputs = _by_window(result)
    # Channels come last in memory, as they do in any product's result.
    rows = (np.arange(channels)[:, None] + channels * windows.taps()).ravel()
    stride = row_stride(result.cells) // result.cells[0].size if has_rows(result.cells) else 0
    images = samples // ROWS if stride else samples
    positions = (channels * (area * np.arange(images)[:, None] + windows.corners())).ravel()
    size = images * area * channels
    if stride:
        cells = matmul_into(inputs, _flat(weight), rows, positions, size)
        padded = result.with_cells(all_rows(cells, stride * area * channels))
    else:
        padded = fold(matmul(inputs, _flat(weight)), positions[:, None] + rows, [size])
    padded = padded.reshape(samples, *windows.padded_sides, channels).movedim(-1, 1)
    inside = [slice(before, -after or None) for before, after in windows.widths]
    return padded[(..., *inside)]


def _in_groups(
    groups: int, function: Callable[..., Value], axis: int, *parts: tuple[Maybe, int]
) -> Value:
    """Splits each value along its own axis, calls `function` on each group, and joins on `axis`."""
    pieces = [x.split(groups, own) if x else [None] * groups for x, own in parts]
    results = [function(*group) for group in zip(*pieces, strict=True)]
    return results[0].with_cells(np.concatenate([result.cells for result in results], axis))


@rule("convolution")
def _convolution(x: Value, weight: Value, bias: Maybe, *settings: Any) -> Value:
    stride, padding, dilation, transposed, _, groups = settings
    sides, counts = x.shape[2:], x.graph.site.shape[2:]
    if transposed:
        sides, counts = counts, sides
    windows = _Windows(sides, counts, weight.shape[2:], stride, padding, dilation)
    if not transposed:
        return _in_groups(groups, partial(_correlate, windows), 1, (x, 1), (weight, 0), (bias, 0))
    result = _in_groups(groups, partial(_conv_transpose, windows), 1, (x, 1), (weight, 0))
    return result + bias.reshape(-1, *[1] * len(sides)) if bias else result


@rule("convolution_backward")
def _convolution_backward(grad: Value, x: Value, weight: Value, *settings: Any) -> Any:
    _, stride, padding, dilation, transposed, _, groups, wanted = settings
    image, result = (grad, x) if transposed else (x, grad)
    sides, counts = image.shape[2:], result.shape[2:]
    windows = _Windows(sides, counts, weight.shape[2:], stride, padding, dilation)
    grad_input = partial(_correlate if transposed else _conv_transpose, windows)

    def grad_weight(results: Value, images: Value) -> Value:
        return matmul(_by_window(results).t, _unfolded(images, windows))

    return (
        _in_groups(groups, grad_input, 1, (grad, 1), (weight, 0)) if wanted[0] else None,
        _in_groups(groups, grad_weight, 0, (result, 1), (image, 1)) if wanted[1] else None,
        grad.sum([0, *range(2, grad.ndim)]) if wanted[2] else None,
    )


def _largest(x: Value, sources: NDArray[Any]) -> tuple[Value, Value]:
    """Returns the maximum of each window over the last two axes, and its index."""
    flat = x.cells.reshape(*x.shape[:-2], -1)
    taps = x.with_cells(np.where(sources < 0, x.lift(-math.inf).cells, flat[..., sources]))
    largest = taps.max(-1)
    tap = first_index_of(taps, largest)
    return largest, (tap[..., None].eq(np.arange(sources.shape[1])) * sources).sum(-1)


def _fold_taps(terms: Value, sources: NDArray[Any], x: Value) -> Value:
    """Adds `[plane, window, tap]` terms at their sources, into zeros of the shape of x."""
    starts = np.arange(0, x.cells.size, math.prod(x.shape[-2:]))[:, None, None]
    return fold(terms, np.where(sources < 0, -1, sources + starts), x.shape)


def _to_largest(grad: Value, x: Value, positions: Value, sources: NDArray[Any]) -> Value:
    shape = (-1, len(sources), 1)
    is_largest = positions.reshape(*shape).eq(sources)
    return _fold_taps(is_largest.if_else(grad.reshape(*shape), 0), sources, x)


def _pool_sources(
    x: Value, counts: Lengths, kernel: Lengths, stride: Lengths, *rest: Lengths
) -> NDArray[Any]:
    return _Windows(x.shape[-2:], counts[-2:], kernel, stride or kernel, *rest).sources()


@rule("max_pool2d_with_indices")
def _max_pool(x: Value, *window: Any) -> tuple[Value, Value]:
    return _largest(x, _pool_sources(x, x.graph.site.shape, *window[:4]))


@rule("max_pool2d_with_indices_backward")
def _max_pool_backward(grad: Value, x: Value, *rest: Any) -> Value:
    return _to_largest(grad, x, rest[-1], _pool_sources(x, grad.shape, *rest[:4]))


def _averaging(op: Any, x: Value, *settings: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the `[window, tap]` sources and each window's weight, by running torch's pooling."""
    height, width = x.shape[-2:]

    def covered(stripes: torch.Tensor) -> NDArray[Any]:
        """Returns the numbers of the stripes that each window covers, padded with -1."""
        covers = op(stripes.expand(-1, 1, height, width), *settings).flatten(1).T.numpy() != 0
        order = np.argsort(~covers, 1, kind="stable")[:, : covers.sum(1).max()]
        return np.where(np.take_along_axis(covers, order, 1), order, -1)

    rows = covered(torch.eye(height)[:, None, :, None])[:, :, None]
    columns = covered(torch.eye(width)[:, None, None])[:, None]
    sources = np.where((rows < 0) | (columns < 0), -1, rows * width + columns)
    sources = sources.reshape(len(sources), -1)
    totals = op(torch.ones(1, 1, height, width), *settings).flatten().numpy()
    return sources, totals / (sources >= 0).sum(1, dtype=np.float32)


_ADAPTIVE, _AVERAGE = torch.ops.aten._adaptive_avg_pool2d.default, torch.ops.aten.avg_pool2d.default


@rule("avg_pool2d", "_adaptive_avg_pool2d", takes_op=True)
def _average_pool(op: Any, x: Value, *settings: Any) -> Value:
    sources, weights = _averaging(op, x, *settings)
    taps = np.where(sources < 0, np.int32(ZERO), x.cells.reshape(*x.shape[:-2], -1)[..., sources])
    return x.with_cells(taps).sum(-1) * weights


@rule("avg_pool2d_backward", "_adaptive_avg_pool2d_backward")
def _average_pool_backward(grad: Value, x: Value, *settings: Any) -> Value:
    op = _AVERAGE if settings else _ADAPTIVE
    sources, weights = _averaging(op, x, *(settings or [grad.shape[-2:]]))
    shares = grad.reshape(-1, len(sources)) * weights
    return _fold_taps(shares[..., None].expand(shares.shape[0], *sources.shape), sources, x)


@rule("adaptive_max_pool2d")
def _adaptive_max_pool(x: Value, counts: Lengths) -> tuple[Value, Value]:
    return _largest(x, _averaging(_ADAPTIVE, x, counts)[0])


@rule("adaptive_max_pool2d_backward")
def _adaptive_max_pool_backward(grad: Value, x: Value, positions: Value) -> Value:
    return _to_largest(grad, x, positions, _averaging(_ADAPTIVE, x, grad.shape[-2:])[0])
