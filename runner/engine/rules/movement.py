"""Operations that only move elements, or add zeros. Torch itself performs them, on the cells."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from runner.engine.rules.registry import rule
from runner.engine.values import Maybe, Value, fold

_aten = torch.ops.aten


def _moved(op: Any, *arguments: Any, **keywords: Any) -> NDArray[np.int32]:
    def tensors(argument: Any) -> Any:
        if isinstance(argument, Value):
            argument = argument.cells
        if isinstance(argument, np.ndarray):
            return torch.from_numpy(argument.astype(np.float64))
        return [*map(tensors, argument)] if isinstance(argument, list) else argument

    moved: NDArray[np.int32] = op(*map(tensors, arguments), **keywords).numpy().astype(np.int32)
    return moved


@rule(
    *("flip", "roll", "repeat", "tril", "triu", "diag_embed", "pixel_shuffle", "pixel_unshuffle"),
    *("slice_backward", "select_backward", "diagonal_backward", "slice_scatter", "select_scatter"),
    *("reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d", "im2col"),
    takes_op=True,
)
def _move(op: Any, x: Value, *arguments: Any) -> Value:
    return x.with_cells(_moved(op, x, *arguments))


@rule("clone", takes_op=True)
def _clone(op: Any, x: Value) -> Value:
    return x


@rule("cat", "stack", takes_op=True)
def _join(op: Any, parts: list[Value], dim: int) -> Value:
    return parts[0].with_cells(_moved(op.overloadpacket, parts, dim))


@rule("constant_pad_nd", takes_op=True)
def _pad(op: Any, x: Value, widths: list[int], value: Value) -> Value:
    return x.with_cells(_moved(op, x, widths, int(value.cells)))


def _scales(scales: Sequence[Maybe]) -> list[float | None]:
    return [scale.number() if scale else None for scale in scales]


@rule("upsample_nearest1d", "upsample_nearest2d", takes_op=True)
def _upsample(op: Any, x: Value, size: list[int], *scales: Maybe) -> Value:
    return x.with_cells(_moved(op, x, size, *_scales(scales)))


def _folded(grad: Value, shape: Sequence[int], op: Any, *arguments: Any) -> Value:
    """Returns the input's gradient for `op`, which may copy an element several times."""
    numbered = np.arange(1, math.prod(shape) + 1).reshape(shape)
    return fold(grad, _moved(op, numbered, *arguments) - 1, shape)


def _forward_of(op: Any) -> Any:
    return getattr(_aten, op.overloadpacket.__name__.removesuffix("_backward")).default


@rule(
    *("reflection_pad1d_backward", "reflection_pad2d_backward"),
    *("replication_pad1d_backward", "replication_pad2d_backward"),
    takes_op=True,
)
def _pad_backward(op: Any, grad: Value, x: Value, widths: list[int]) -> Value:
    return _folded(grad, x.shape, _forward_of(op), widths)


@rule("upsample_nearest1d_backward", "upsample_nearest2d_backward", takes_op=True)
def _upsample_backward(
    op: Any, grad: Value, size: list[int], shape: list[int], *scales: Maybe
) -> Value:
    return _folded(grad, shape, _forward_of(op), size, *_scales(scales))


@rule("unfold_backward", takes_op=True)
def _unfold_backward(op: Any, grad: Value, shape: list[int], *window: int) -> Value:
    return _folded(grad, shape, _forward_of(op), *window)


@rule("col2im", takes_op=True)
def _col2im(op: Any, columns: Value, size: list[int], *window: list[int]) -> Value:
    return _folded(columns, columns.graph.site.shape, _aten.im2col.default, *window)
