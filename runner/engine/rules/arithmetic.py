"""Elementwise arithmetic, comparisons and conversions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from runner.engine.refusal import UnsupportedError
from runner.engine.rules.registry import rule, rules
from runner.engine.values import Maybe, Value, elementwise

_LARGEST = float(np.finfo(np.float32).max)


def sign(x: Value) -> Value:
    return (x > 0) - (x < 0)


def _truncated(x: Value) -> Value:
    return sign(x) * abs(x).map("floor")


@rule("add")
def _add(a: Value, b: Value, alpha: Any = 1) -> Value:
    return a.map("maximum", b) if a.graph.site.dtype == torch.bool else a + b * alpha


@rule("div")
def _divide(a: Value, b: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return a / b
    if rounding_mode == "trunc":
        return _truncated(a / b)
    # The division may round up to a whole number, as in 1 / 0.1. The remainder's sign shows that.
    quotient = (a / b).map("floor")
    return quotient - ((-quotient).map("multiply_add", b, a) * sign(b) < 0)


@rule("remainder")
def _remainder(a: Value, b: Value) -> Value:
    return (-_divide(a, b, "floor")).map("multiply_add", b, a)


@rule("pow")
def power(x: Value, exponent: Value) -> Value:
    n = exponent.number()
    if n is None or abs(n) > 8 or 2 * n % 1:
        return x.map("power", exponent)
    result = x.sqrt() if n % 1 else x.lift(1).expand(*x.shape)
    for _ in range(int(abs(n))):
        result = result * x
    return result if n >= 0 else 1 / result


@rule("clamp", "clamp_min")
def _clamp(x: Value, low: Maybe, high: Maybe = None) -> Value:
    if low and high:
        return x.clamp(low, high)
    return x.map("maximum", low) if low else x.map("minimum", high or math.inf)


@rule("nan_to_num")
def _nan_to_num(x: Value, nan: Maybe, high: Maybe, low: Maybe) -> Value:
    finite = x.clamp(-_LARGEST, _LARGEST)
    finite = x.eq(math.inf).if_else(high, finite) if high else finite
    finite = x.eq(-math.inf).if_else(low, finite) if low else finite
    return x.eq(x).if_else(finite, nan or 0)


@rule("_to_copy")
def _converted(x: Value) -> Value:
    site = x.graph.site
    if site.dtype == site.source_dtype or site.dtype.is_floating_point:
        return x
    if site.dtype == torch.bool:
        return x.ne(0)
    # NaN becomes the lowest integer, as it does on most CPUs.
    return x.eq(x).if_else(_truncated(x), -(2.0**63)) if site.source_dtype.is_floating_point else x


@rule("round")
def _round(x: Value, decimals: int = 0) -> Value:
    return (x * 10.0**decimals).map("round") / 10.0**decimals


def _on_bools(function: Callable[..., Value], x: Value, *others: Value) -> Value:
    if x.graph.site.dtype != torch.bool:
        raise UnsupportedError("works on the bits of integers")
    return function(x, *others)


@rule("logaddexp")
def _logaddexp(a: Value, b: Value) -> Value:
    gap = a.eq(b).if_else(0, -abs(a - b))  # equal infinities have no difference
    return a.map("maximum", b) + gap.exp().map("log1p")


@rule("logit")
def _logit(x: Value, eps: Maybe = None) -> Value:
    x = x.clamp(eps, 1 - eps) if eps else x
    return (x / (1 - x)).log()


@rule("logit_backward")
def _logit_backward(grad: Value, x: Value, eps: Maybe = None) -> Value:
    inside = (x >= (eps or 0)) * (x <= 1 - (eps or 0))
    return inside.if_else(grad / (x * (1 - x)), 0 if eps else math.nan)


# The gamma functions, for positive arguments: six recurrence steps, then Stirling's series.
_STEPS = np.arange(6)


def _positive(x: Value, result: Value) -> Value:
    (x < 0).require_up_to(0, "the engine's gamma functions take no negative numbers")
    return result


@rule("lgamma")
def _lgamma(x: Value) -> Value:
    z = x + len(_STEPS)
    series = (1 / 12 - (1 / 360 - 1 / 1260 / z.square()) / z.square()) / z
    stirling = (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + series
    return _positive(x, stirling - (x[..., None] + _STEPS).log().sum(-1))


@rule("digamma")
def _digamma(x: Value) -> Value:
    r = 1 / (z := x + len(_STEPS))
    series = r * (0.5 + r * (1 / 12 - r.square() * (1 / 120 - r.square() / 252)))
    return _positive(x, z.log() - series - (1 / (x[..., None] + _STEPS)).sum(-1))


@rule("polygamma")
def _polygamma(order: int, x: Value) -> Value:
    if order == 0:
        return _digamma(x)
    if order > 1:
        raise UnsupportedError("has an order above 1")
    r = 1 / (x + len(_STEPS))
    series = r * (1 + r * (0.5 + r * (1 / 6 - r.square() * (1 / 30 - r.square() / 42))))
    return _positive(x, series + (1 / (x[..., None] + _STEPS).square()).sum(-1))


# These are single instructions of the same names.
_DIRECT = """abs floor sqrt exp expm1 log log1p sin cos erf erfinv maximum minimum atan2 where lerp
    relu tanh tanh_backward sigmoid sigmoid_backward"""
rules({name: partial(elementwise, name) for name in _DIRECT.split()})
rules(
    {
        "sub": lambda a, b, alpha=1: a - b * alpha,
        "rsub": lambda a, b, alpha=1: b - a * alpha,
        "mul": lambda a, b: a * b,
        "neg": lambda x: -x,
        "reciprocal": lambda x: 1 / x,
        "rsqrt": lambda x: 1 / x.sqrt(),
        "floor_divide": lambda a, b: _divide(a, b, "floor"),
        "fmod": lambda a, b: sign(a) * _remainder(abs(a), abs(b)),
        "addcmul": lambda x, a, b, value: (a * value).map("multiply_add", b, x),
        "addcdiv": lambda x, a, b, value: x + a * value / b,
        "sign": sign,
        "sgn": sign,
        "ceil": lambda x: -(-x).map("floor"),
        "trunc": _truncated,
        "frac": lambda x: x - _truncated(x),
        "exp2": lambda x: (x * math.log(2)).exp(),
        "log2": lambda x: x.log() / math.log(2),
        "log10": lambda x: x.log() / math.log(10),
        "xlogy": lambda x, y: x.eq(0).if_else(y.eq(y).if_else(0, y), x * y.log()),
        "erfc": lambda x: 1 - x.map("erf"),
        "tan": lambda x: x.map("sin") / x.map("cos"),
        "atan": lambda x: x.map("atan2", 1),
        "asin": lambda x: x.map("atan2", ((1 - x) * (1 + x)).sqrt()),
        "acos": lambda x: ((1 - x) * (1 + x)).sqrt().map("atan2", x),
        "sinh": lambda x: (x.map("expm1") - (-x).map("expm1")) / 2,
        "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
        "atanh": lambda x: (x.map("log1p") - (-x).map("log1p")) / 2,
        "asinh": lambda x: sign(x) * (abs(x) + x * x / (1 + (1 + x * x).sqrt())).map("log1p"),
        "hypot": lambda a, b: (a * a + b * b).sqrt(),
        "clamp_max": lambda x, high: x.map("minimum", high),
        "masked_fill": lambda x, mask, value: mask.if_else(value, x),
        "eq": Value.eq,
        "ne": Value.ne,
        "lt": Value.__lt__,
        "le": Value.__le__,
        "gt": Value.__gt__,
        "ge": Value.__ge__,
        "isnan": lambda x: x.ne(x),
        "isinf": lambda x: abs(x).eq(math.inf),
        "isposinf": lambda x: x.eq(math.inf),
        "isneginf": lambda x: x.eq(-math.inf),
        "logical_not": lambda x: x.eq(0),
        "logical_and": lambda a, b: a.if_else(b.ne(0), 0),
        "logical_or": lambda a, b: a.if_else(1, b.ne(0)),
        "logical_xor": lambda a, b: a.ne(0).ne(b.ne(0)),
        "bitwise_not": partial(_on_bools, lambda x: x.eq(0)),
        "bitwise_and": partial(_on_bools, lambda a, b: a * b),
        "bitwise_or": partial(_on_bools, lambda a, b: a.if_else(1, b)),
        "bitwise_xor": partial(_on_bools, Value.ne),
        "copy": lambda _, source: _converted(source),
        "fill": lambda _, value: value,
        "zero": lambda x: x.lift(0),
    }
)
