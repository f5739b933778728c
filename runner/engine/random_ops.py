"""Torch's random operations in terms of `rand`, the only one that the engine has."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

# While code is recorded or checked, every uniform draw is this, in torch and on the engine alike.
FIXED_DRAW = 0.3125

Rand = Callable[[Sequence[int]], Tensor]


def converted(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Replaces `tensor.to(dtype)`, which the recorder would mistake for a view."""
    result: Tensor = torch.ops.aten._to_copy(tensor, dtype=dtype)
    return result


def _normal(uniforms: Tensor) -> Tensor:
    return torch.erfinv(2 * uniforms - 1) * math.sqrt(2)


def _normal_of(rand: Rand, mean: Any, std: Any = 1, size: Sequence[int] = ()) -> Tensor:
    shapes = [x.shape for x in (mean, std) if isinstance(x, Tensor)]
    normals: Tensor = mean + std * _normal(rand(np.broadcast_shapes(size, *shapes)))
    return normals


def _integers(rand: Rand, size: Sequence[int], *bounds: int) -> Tensor:
    low, high = (0, *bounds)[-2:]
    offsets = (rand(size) * (high - low)).floor().clamp(max=high - low - 1)
    return converted(low + offsets, torch.int64)


def _multinomial(rand: Rand, probs: Tensor, count: int, replacement: bool = False) -> Tensor | None:
    if count > 1 and not replacement:
        return None
    cdf = probs.cumsum(-1)[..., None, :]
    drawn = rand([*probs.shape[:-1], count])[..., None] * cdf[..., -1:]
    return (cdf[..., :-1] < drawn).sum(-1)


# By the name of the ATen operation. A function returns None for a form that it lacks.
RANDOM_OPS: dict[str, Callable[..., Tensor | None]] = {
    "rand": lambda rand, size: rand(size),
    "rand_like": lambda rand, x: rand(x.shape),
    "randn": lambda rand, size: _normal(rand(size)),
    "randn_like": lambda rand, x: _normal(rand(x.shape)),
    "randint": lambda rand, *rest: _integers(rand, rest[-1], *rest[:-1]),
    "randint_like": lambda rand, x, *bounds: converted(_integers(rand, x.shape, *bounds), x.dtype),
    "normal": _normal_of,
    "normal_": lambda rand, x, mean=0, std=1: x.copy_(mean + std * _normal(rand(x.shape))),
    "uniform_": lambda rand, x, low=0, high=1: x.copy_(low + (high - low) * rand(x.shape)),
    "bernoulli": lambda rand, x, p=None: converted(
        rand(x.shape) < (x if p is None else p), x.dtype
    ),
    "bernoulli_": lambda rand, x, p=0.5: x.copy_(rand(x.shape) < p),
    "exponential_": lambda rand, x, rate=1: x.copy_(rand(x.shape).log() / -rate),
    "multinomial": _multinomial,
}
