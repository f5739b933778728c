"""A stand-in for a Python number that changes during training, such as a scheduled weight.

While code is recorded, a `Changing` acts as the number and logs each operation on it. Where it
meets a tensor, the record gets a scalar tensor in its place. Replaying the log for a new value
refills those tensors, and shows whether each branch on the number still goes the same way.
"""

import math
import operator
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from runner.engine.refusal import unrecorded


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


class Formulas:
    """The log of what recorded code has computed from changing numbers."""

    def __init__(self) -> None:
        self.steps: list[tuple[Callable[..., Any], Sequence[Any], Any]] = []

    def apply(self, function: Callable[..., Any], *arguments: Any, exact: bool = False) -> Any:
        """Calls the function and logs the call.

        If `exact` is set or the result is not a number, the record is valid only for this result.
        """
        result = function(*map(_value_of, arguments))
        if is_number(result) and not exact:
            result = Changing(self, result)
        self.steps.append((function, arguments, result))
        return result

    def repeat(self) -> bool:
        """Replays the log on the current values. Returns whether the record is still valid."""
        try:
            for function, arguments, result in self.steps:
                value = function(*map(_value_of, arguments))
                if type(result) is Changing and is_number(value):
                    result.value = value
                elif type(result) is Changing or not (value is result or value == result):
                    return False
        except (ArithmeticError, ValueError):  # recording again will report it
            return False
        return True


def _value_of(argument: Any) -> Any:
    return argument.value if type(argument) is Changing else argument


def _fill(tensor: Tensor, value: float) -> bool:
    """Returns whether the tensor can hold such a value."""
    tensor.fill_(value)
    return tensor.is_floating_point() or value == int(value)


class Changing:
    __array_ufunc__ = None  # so that numpy's numbers leave arithmetic to this class

    def __init__(self, formulas: Formulas, value: Any) -> None:
        self.formulas, self.value = formulas, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance(number, float)` true."""
        return type(self.value)

    def as_tensor(self) -> Tensor:
        dtype = torch.int64 if isinstance(self.value, int) else torch.float32
        with unrecorded():
            tensor = torch.zeros((), dtype=dtype)
            self.formulas.apply(_fill, tensor, self)
        return tensor

    @classmethod
    def __torch_function__(cls, *arguments: object) -> object:
        return NotImplemented  # torch then accepts it as an operand, and the recorder replaces it


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Changing, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if any(isinstance(other, Tensor) for other in others):
            return function(*(x.as_tensor() if x is self else x for x in operands))
        return self.formulas.apply(function, *operands)

    return method


def _conversion(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *rest: self.formulas.apply(function, self, *rest, exact=True)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Changing, f"__{_name}__", _operator(getattr(operator, _name)))
    setattr(Changing, f"__r{_name}__", _operator(getattr(operator, _name), reflected=True))
for _name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Changing, f"__{_name}__", _operator(getattr(operator, _name)))
for _function in (round, math.floor, math.ceil, math.trunc):
    setattr(Changing, f"__{_function.__name__}__", _operator(_function))
for _exact in (bool, int, float, hash, repr, str, format, operator.index):
    setattr(Changing, f"__{_exact.__name__}__", _conversion(_exact))


def following(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function of `math` or numpy, so that it accepts a `Changing`."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        changing = [argument for argument in arguments if type(argument) is Changing]
        if not changing or keywords:
            return function(*arguments, **keywords)
        return changing[0].formulas.apply(function, *arguments)

    return call


class _LikeFloat(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, float)

    def __call__(cls, *arguments: object) -> Any:
        return following(float)(*arguments)


class FollowingFloat(float, metaclass=_LikeFloat):
    """Replaces the built-in `float` while code is recorded, so that it accepts a `Changing`."""
