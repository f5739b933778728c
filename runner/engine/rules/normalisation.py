"""LayerNorm, BatchNorm, GroupNorm and weight normalisation. Torch composes RMSNorm itself.

A backward rule repeats the forward rule's expressions exactly, so the graph reuses their nodes.
"""

from collections.abc import Sequence
from typing import Any

from runner.engine.rules.registry import rule
from runner.engine.values import Maybe, Value


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = x.mean(axes, keepdim=True)
    return mean, (x - mean).square().mean(axes, keepdim=True)


def _affine(normalised: Value, weight: Maybe, bias: Maybe) -> Value:
    scaled = normalised * weight if weight else normalised
    return scaled + bias if bias else scaled


def _grad_input(grad: Value, normalised: Value, inverse_std: Value, axes: Sequence[int]) -> Value:
    """Returns the input's gradient, given the gradient of the normalised values."""
    slope, offset = ((-inverse_std) * x.mean(axes, keepdim=True) for x in (grad * normalised, grad))
    return normalised.map("multiply_add", slope, grad.map("multiply_add", inverse_std, offset))


@rule("native_layer_norm")
def _layer_norm(
    x: Value, shape: Sequence[int], weight: Maybe, bias: Maybe, eps: Value
) -> tuple[Value, ...]:
    mean, variance = _moments(x, range(-len(shape), 0))
    inverse_std = 1 / (variance + eps).sqrt()
    return _affine((x - mean) * inverse_std, weight, bias), mean, inverse_std


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Value,
    x: Value,
    shape: Sequence[int],
    mean: Value,
    inverse_std: Value,
    weight: Maybe,
    bias: Maybe,
    wanted: Sequence[bool],
) -> tuple[Maybe, ...]:
    normalised = (x - mean) * inverse_std
    return (
        _grad_input(_affine(grad, weight, None), normalised, inverse_std, range(-len(shape), 0)),
        (grad * normalised).reshape(-1, *shape).sum(0) if wanted[1] else None,
        grad.reshape(-1, *shape).sum(0) if wanted[2] else None,
    )


def _per_channel(x: Value, values: Value) -> Value:
    return values.reshape(-1, *[1] * (x.ndim - 2))


@rule("native_batch_norm", also_writes=(3, 4))
def _batch_norm(
    x: Value,
    weight: Maybe,
    bias: Maybe,
    running_mean: Maybe,
    running_variance: Maybe,
    training: bool,
    momentum: Value,
    eps: Value,
) -> tuple[Maybe, ...]:
    axes, running = [0, *range(2, x.ndim)], list[Value]()
    if training:
        mean, variance = _moments(x, axes)
    else:
        assert running_mean and running_variance
        mean, variance = _per_channel(x, running_mean), _per_channel(x, running_variance)
    if training and running_mean and running_variance:
        unbiased = variance * (x.count(axes) / (x.count(axes) - 1))
        pairs = (running_mean, mean), (running_variance, unbiased)
        running = [old.map("lerp", new.reshape(-1), momentum) for old, new in pairs]
    inverse_std = 1 / (variance + eps).sqrt()
    weight, bias = (each and _per_channel(x, each) for each in (weight, bias))
    return _affine((x - mean) * inverse_std, weight, bias), mean, inverse_std, *running


@rule("native_batch_norm_backward")
def _batch_norm_backward(
    grad: Value,
    x: Value,
    weight: Maybe,
    running_mean: Value,
    running_variance: Value,
    mean: Value,
    inverse_std: Value,
    training: bool,
    eps: Value,
    wanted: Sequence[bool],
) -> tuple[Value, ...]:
    axes = [0, *range(2, x.ndim)]
    if not training:
        mean, inverse_std = running_mean, 1 / (running_variance + eps).sqrt()
    normalised = (x - _per_channel(x, mean)) * _per_channel(x, inverse_std)
    scale = _per_channel(x, _affine(inverse_std, weight, None))
    grad_input = _grad_input(grad, normalised, scale, axes) if training else grad * scale
    return grad_input, (grad * normalised).sum(axes), grad.sum(axes)


def _grouped(x: Value, groups: int) -> Value:
    """Reshapes to `[sample, group, channel, pixel]`."""
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, -1)


@rule("native_group_norm")
def _group_norm(x: Value, weight: Maybe, bias: Maybe, *settings: Any) -> tuple[Value, ...]:
    *_sizes, groups, eps = settings
    mean, variance = _moments(x := _grouped(x, groups), [2, 3])
    inverse_std = 1 / (variance + eps).sqrt()
    weight, bias = (each and each.reshape(groups, -1, 1) for each in (weight, bias))
    return _affine((x - mean) * inverse_std, weight, bias), mean, inverse_std


@rule("native_group_norm_backward")
def _group_norm_backward(
    grad: Value, x: Value, mean: Value, inverse_std: Value, weight: Maybe, *settings: Any
) -> tuple[Value, ...]:
    *_sizes, groups, _wanted = settings
    grad, inverse_std = _grouped(grad, groups), inverse_std[..., None, None]
    normalised = (_grouped(x, groups) - mean[..., None, None]) * inverse_std
    scaled = _affine(grad, weight and weight.reshape(groups, -1, 1), None)
    return (
        _grad_input(scaled, normalised, inverse_std, [2, 3]),
        (grad * normalised).sum([0, 3]),
        grad.sum([0, 3]),
    )


def _all_but(x: Value, dim: int) -> list[int]:
    return [axis for axis in range(x.ndim) if axis != dim]


@rule("_weight_norm_interface")
def _weight_norm(direction: Value, size: Value, dim: int) -> tuple[Value, Value]:
    norm = direction.square().sum(_all_but(direction, dim), keepdim=True).sqrt()
    return direction * (size / norm), norm


@rule("_weight_norm_interface_backward")
def _weight_norm_backward(
    grad: Value, direction: Value, size: Value, norm: Value, dim: int
) -> tuple[Value, Value]:
    grad_size = (grad * direction).sum(_all_but(direction, dim), keepdim=True) / norm
    return (grad - direction * (grad_size / norm)) * (size / norm), grad_size
