"""Checks and converts the arguments that a user passes to a replay buffer."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, get_args

import torch
from torch import Tensor

from runner.envs.goals import Goals
from runner.errors import InputError


def number(name: str, value: Any, hint: Any) -> Any:
    kind, allowed = get_args(hint)
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not (whole if kind is int else isinstance(value, Real)) or value not in allowed:
        wanted = "an integer" if kind is int else "a number"
        raise InputError(f"{name}={value!r} is not allowed. It takes {wanted} {allowed}.")
    return kind(value)


def one_of(name: str, value: Any, choices: Sequence[Any]) -> Any:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name}={value!r} is not allowed. It takes one of {listed}.")
    return value


def shape_of(name: str, value: Any) -> tuple[int, ...]:
    sizes = value if isinstance(value, tuple | list) else [value]
    if not all(isinstance(size, Integral) and int(size) >= 1 for size in sizes):
        raise InputError(f"{name}={value!r} is not allowed. It takes positive lengths, as in (4,).")
    return tuple(map(int, sizes))


def check_goals(goals: Goals, features: int) -> None:
    starts = (goals.achieved_at, goals.desired_at)
    if not (
        1 <= goals.size <= abs(starts[0] - starts[1])
        and 0 <= min(starts) <= max(starts) <= features - goals.size
    ):
        raise InputError(
            f"goals of size {goals.size} at {starts[0]} and {starts[1]} must not overlap, and must "
            f"lie inside the {features} values of an observation."
        )


def tensor_of(name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach() if value.requires_grad else value
    try:
        return torch.as_tensor(value, device="cpu")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be a tensor or an array of numbers ({error}).") from None


def rows_of(
    name: str, value: Any, shape: Sequence[int], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Returns a contiguous tensor with all axes after the first flattened. It may be a view."""
    tensor = tensor_of(name, value)
    if tensor.shape != tuple(shape):
        raise InputError(f"{name} must have shape {[*shape]}, not {[*tensor.shape]}.")
    if tensor.dtype != dtype:
        if dtype == torch.int64 and tensor.is_floating_point():
            raise InputError(f"{name} must be integers, not {tensor.dtype}.")
        tensor = tensor.to(dtype)
    if tensor.device != device or not tensor.is_contiguous():
        tensor = tensor.to(device).contiguous()
    return tensor if len(shape) <= 2 else tensor.view(shape[0], math.prod(shape[1:]))
