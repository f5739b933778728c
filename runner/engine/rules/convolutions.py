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
from runner.engine.rules.reductions import first_place_of
from runner.engine.rules.registry import rule
from runner.engine.values import Value, fold

Lengths = Sequence[int]


@dataclass(frozen=True)
class _Windows:
    """Where the windows of one channel lie. A list has a length for each side, or one for all."""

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
        last = (self._each(self.counts) - 1) * self.stride + (
            self._each(self.kernel) - 1
        ) * self.dilation
        return [
            *zip(
                before.tolist(), np.maximum(0, last + 1 - before - self.sides).tolist(), strict=True
            )
        ]

    @property
    def padded_sides(self) -> list[int]:
        return [side + sum(width) for side, width in zip(self.sides, self.widths, strict=True)]

    def padded(self, image: NDArray[Any], fill: int) -> NDArray[Any]:
        """`[..., place]`."""
        first = image.ndim - len(self.sides)
        image = np.pad(image, [(0, 0)] * first + self.widths, constant_values=fill)
        return image.reshape(*image.shape[:first], -1)

    def _places(self, counts: Lengths, steps: Lengths) -> NDArray[Any]:
        grid = np.indices(self._each(counts).tolist()).reshape(len(self.sides), -1)
        return np.asarray(
            np.ravel_multi_index(grid * self._each(steps)[:, None], self.padded_sides)
        )

    def corners(self) -> NDArray[Any]:
        """Each window's first place in the padded image."""
        return self._places(self.counts, self.stride)

    def taps(self) -> NDArray[Any]:
        """Each element of a window, from its corner."""
        return self._places(self.kernel, self.dilation)

    def of(self, padded: NDArray[Any]) -> NDArray[Any]:
        """`[..., window, tap]`."""
        return padded[..., self.corners()[:, None] + self.taps()]

    def sources(self) -> NDArray[Any]:
        """`[window, tap]`: places in the image itself, and -1 in the padding."""
        return self.of(self.padded(np.arange(math.prod(self.sides)).reshape(self.sides), -1))


def _unfolded(image: Value, windows: _Windows) -> Value:
    """`[sample * window, channel * tap]`. The image is copied at most once, with its padding."""
    graph, cells = image.graph, windows.padded(image.cells, ZERO)
    if has_rows(cells) and not graph.owner(cells):
        stride = row_stride(cells)
        cells = all_rows(graph.copied(first_row(cells, stride)), stride).reshape(cells.shape)
    unfolded = windows.of(cells).swapaxes(1, 2)
    return image.holding(unfolded.reshape(math.prod(unfolded.shape[:2]), -1))


def _by_window(image: Value) -> Value:
    """`[sample * window, channel]`."""
    return image.move(1, -1).reshape(-1, image.shape[1])


def _flat(weight: Value) -> Value:
    return weight.reshape(weight.shape[0], -1)


def _correlate(image: Value, weight: Value, bias: Value | None, windows: _Windows) -> Value:
    taps = math.prod(weight.shape[2:])
    order = np.arange(weight.shape[1] * taps)
    if weight.shape[1] > weight.shape[-1]:  # the longer axis goes innermost in the sum
        order = order.reshape(-1, taps).T.ravel()
    result = matmul(_unfolded(image, windows)[:, order], _flat(weight)[:, order].t, bias)
    return result.reshape(image.shape[0], *windows.counts, -1).move(-1, 1)


def _spread(result: Value, weight: Value, windows: _Windows) -> Value:
    """The transpose of `_correlate`: each window's values go back to the places that it covers."""
    samples, channels, area = result.shape[0], weight.shape[1], math.prod(windows.padded_sides)
    inputs = _by_window(result)
    # Channels come last in memory, as they do in any product's result.
    rows = (np.arange(channels)[:, None] + channels * windows.taps()).ravel()
    stride = row_stride(result.cells) // result.cells[0].size if has_rows(result.cells) else 0
    images = samples // ROWS if stride else samples
    places = (channels * (area * np.arange(images)[:, None] + windows.corners())).ravel()
    if stride:
        cells = matmul_into(inputs, _flat(weight), rows, places, images * area * channels)
        padded = result.holding(all_rows(cells, stride * area * channels))
    else:
        padded = fold(
            matmul(inputs, _flat(weight)), places[:, None] + rows, [images * area * channels]
        )
    inside = [
        np.s_[before : before + n]
        for (before, _), n in zip(windows.widths, windows.sides, strict=True)
    ]
    return padded.reshape(samples, *windows.padded_sides, channels)[(np.s_[:], *inside)].move(-1, 1)


def _in_groups(
    groups: int, function: Callable[..., Value], axis: int, *parts: tuple[Value | None, int]
) -> Value:
    """Splits each value along its own axis, and joins the results along `axis`."""
    pieces = [
        [
            x and x.holding(piece)
            for piece in (np.split(x.cells, groups, own) if x else [None] * groups)
        ]
        for x, own in parts
    ]
    results = [function(*group) for group in zip(*pieces, strict=True)]
    return results[0].holding(np.concatenate([result.cells for result in results], axis))


@rule("convolution")
def _convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Lengths,
    padding: Lengths,
    dilation: Lengths,
    transposed: bool,
    output_padding: Lengths,
    groups: int,
) -> Value:
    sides = x.shape[2:], x.graph.site.shape[2:]
    windows = _Windows(
        *(sides[::-1] if transposed else sides), weight.shape[2:], stride, padding, dilation
    )
    if not transposed:
        return _in_groups(
            groups, partial(_correlate, windows=windows), 1, (x, 1), (weight, 0), (bias, 0)
        )
    result = _in_groups(groups, lambda a, b: _spread(a, b, windows), 1, (x, 1), (weight, 0))
    return result + bias.reshape(-1, *[1] * len(sides[0])) if bias else result


@rule("convolution_backward")
def _convolution_backward(
    grad: Value,
    x: Value,
    weight: Value,
    bias_shape: object,
    stride: Lengths,
    padding: Lengths,
    dilation: Lengths,
    transposed: bool,
    output_padding: Lengths,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Value | None, ...]:
    image, result = (grad, x) if transposed else (x, grad)
    windows = _Windows(
        image.shape[2:], result.shape[2:], weight.shape[2:], stride, padding, dilation
    )

    def grad_input(part: Value, weights: Value) -> Value:
        return (
            _correlate(part, weights, None, windows)
            if transposed
            else _spread(part, weights, windows)
        )

    def grad_weight(results: Value, images: Value) -> Value:
        return matmul(_by_window(results).t, _unfolded(images, windows))

    return (
        _in_groups(groups, grad_input, 1, (grad, 1), (weight, 0)) if wanted[0] else None,
        _in_groups(groups, grad_weight, 0, (result, 1), (image, 1)) if wanted[1] else None,
        grad.sum([0, *range(2, grad.ndim)]) if wanted[2] else None,
    )


def _largest(x: Value, sources: NDArray[Any]) -> tuple[Value, Value]:
    """The maximum of each window `[window, tap]` of the last two axes, and its place."""
    flat = x.cells.reshape(*x.shape[:-2], -1)
    taps = x.holding(np.where(sources < 0, x.lift(-math.inf).cells, flat[..., sources]))
    largest = taps.max(-1)
    tap = first_place_of(taps, largest)
    return largest, (tap[..., None].eq(np.arange(sources.shape[1])) * sources).sum(-1)


def _to_largest(grad: Value, x: Value, places: Value, sources: NDArray[Any]) -> Value:
    planes, area = math.prod(x.shape[:-2]), math.prod(x.shape[-2:])
    terms = places.reshape(planes, -1, 1).eq(sources).pick(grad.reshape(planes, -1, 1), 0)
    targets = np.where(sources < 0, -1, sources + area * np.arange(planes)[:, None, None])
    return fold(terms, targets, x.shape)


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
    """Each window's places `[window, tap]`, with -1 for none, and its weight, found by torch."""
    sides, area = x.shape[-2:], math.prod(x.shape[-2:])
    weights = op(torch.eye(area).view(area, 1, *sides), *settings).view(area, -1).T.numpy()
    sources = np.argsort(weights == 0, 1, kind="stable")[:, : (weights != 0).sum(1).max()]
    return np.where(np.take_along_axis(weights, sources, 1) != 0, sources, -1), weights.max(1)


_ADAPTIVE, _AVERAGE = torch.ops.aten._adaptive_avg_pool2d.default, torch.ops.aten.avg_pool2d.default


@rule("avg_pool2d", "_adaptive_avg_pool2d", takes_op=True)
def _average_pool(op: Any, x: Value, *settings: Any) -> Value:
    sources, weights = _averaging(op, x, *settings)
    taps = np.where(sources < 0, np.int32(ZERO), x.cells.reshape(*x.shape[:-2], -1)[..., sources])
    return x.holding(taps).sum(-1) * weights


@rule("avg_pool2d_backward", "_adaptive_avg_pool2d_backward")
def _average_pool_backward(grad: Value, x: Value, *settings: Any) -> Value:
    sources, weights = _averaging(
        _AVERAGE if settings else _ADAPTIVE, x, *(settings or [grad.shape[-2:]])
    )
    planes, area = math.prod(x.shape[:-2]), math.prod(x.shape[-2:])
    terms = (grad.reshape(planes, -1) * weights)[..., None].expand(planes, *sources.shape)
    return fold(
        terms, np.where(sources < 0, -1, sources + area * np.arange(planes)[:, None, None]), x.shape
    )


@rule("adaptive_max_pool2d")
def _adaptive_max_pool(x: Value, counts: Lengths) -> tuple[Value, Value]:
    return _largest(x, _averaging(_ADAPTIVE, x, counts)[0])


@rule("adaptive_max_pool2d_backward")
def _adaptive_max_pool_backward(grad: Value, x: Value, places: Value) -> Value:
    return _to_largest(grad, x, places, _averaging(_ADAPTIVE, x, grad.shape[-2:])[0])
