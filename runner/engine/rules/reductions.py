"""Reductions, scans, softmax and sorting."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from runner.engine.refusal import UnsupportedError
from runner.engine.rules.arithmetic import power
from runner.engine.rules.indexing import select
from runner.engine.rules.registry import rule, rules
from runner.engine.values import Axes, Maybe, Value


def first_index_of(x: Value, wanted: Value) -> Value:
    """Returns the first index of `wanted` along the last axis. As in torch, a NaN comes first."""
    length = x.shape[-1]
    found = x.eq(x).if_else(x.eq(wanted[..., None]), 1)
    return length - (found * np.arange(length, 0, -1)).max(-1)


def _extreme(
    reduce: Callable[..., Value], x: Value, dim: int | None = None, keepdim: bool = False
) -> Any:
    if dim is None:
        return reduce(x)
    extreme = reduce(x := x.movedim(dim, -1), -1)
    return extreme, first_index_of(x, extreme)


def _last(x: Value, dim: int | None) -> Value:
    """Moves `dim` to the end. None stands for all axes, flattened into one."""
    return x.reshape(-1) if dim is None else x.movedim(dim, -1)


@rule("var", "var_mean")
def _variance_and_mean(
    x: Value, dim: Axes = None, correction: Maybe = None, keepdim: bool = False
) -> tuple[Value, Value]:
    mean = x.mean(dim, keepdim=True)
    count = x.count(dim) - (1 if correction is None else correction)
    return (x - mean).square().sum(dim, keepdim=True) / count, mean


@rule("std", "std_mean")
def _std_and_mean(*arguments: Any, **keywords: Any) -> tuple[Value, Value]:
    variance, mean = _variance_and_mean(*arguments, **keywords)
    return variance.sqrt(), mean


@rule("logsumexp")
def logsumexp(x: Value, dim: Axes, keepdim: bool = True) -> Value:
    largest = x.max(dim, keepdim=True)
    largest = abs(largest).eq(math.inf).if_else(0, largest)
    return (x - largest).exp().sum(dim, keepdim=True).log() + largest


@rule("_softmax")
def softmax(x: Value, dim: int, half_to_float: bool = False) -> Value:
    exponentials = (x - x.max(dim, keepdim=True)).exp()
    return exponentials * (1 / exponentials.sum(dim, keepdim=True))


@rule("_safe_softmax")
def safe_softmax(x: Value, dim: int) -> Value:
    """Gives zeros where every logit is masked."""
    return x.max(dim, keepdim=True).eq(-math.inf).if_else(0, softmax(x, dim))


@rule("_log_softmax")
def _log_softmax(x: Value, dim: int, half_to_float: bool) -> Value:
    shifted = x - x.max(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


@rule("_softmax_backward_data")
def softmax_backward(grad: Value, probs: Value, dim: int, dtype: object = None) -> Value:
    return probs * (grad - (grad * probs).sum(dim, keepdim=True))


@rule("linalg_vector_norm", "norm")
def _norm(x: Value, order: Maybe, dim: Axes = None, keepdim: bool = False) -> Value:
    if (p := 2 if order is None else order.number()) is None:
        raise UnsupportedError("has an order that is not a constant")
    if math.isinf(p):
        return abs(x).max(dim) if p > 0 else abs(x).min(dim)
    if p == 0:
        return x.ne(0).sum(dim)
    return power(power(x if p == 2 else abs(x), x.lift(p)).sum(dim), x.lift(1 / p))


def _scan(join: Callable[[Value, Value], Value], x: Value, dim: int) -> Value:
    """A cumulative operation in log(n) rounds (Hillis and Steele, 1986)."""
    cells, reach = np.moveaxis(np.atleast_1d(x.cells), dim, -1), 1
    while reach < cells.shape[-1]:
        joined = join(x.with_cells(cells[..., reach:]), x.with_cells(cells[..., :-reach]))
        cells, reach = np.concatenate([cells[..., :reach], joined.cells], -1), 2 * reach
    return x.with_cells(np.moveaxis(cells, -1, dim))


@rule("prod")
def _product(x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return _scan(Value.__mul__, _last(x, dim), -1)[..., -1]


@rule("sort")
def _sort(x: Value, dim: int = -1, descending: bool = False, stable: object = None) -> Any:
    """Each element's rank is the count of those that come before it."""
    x = x.movedim(dim, -1)
    positions = np.arange(x.shape[-1])
    keys = x.eq(x).if_else(x, math.inf) * (-1 if descending else 1)
    own, other = keys[..., None], keys[..., None, :]
    ranks = x.lift(positions < positions[:, None]).if_else(other <= own, other < own).sum(-1)
    indices = (ranks[..., None, :].eq(positions[:, None]) * positions).sum(-1)
    return select(x[..., None, :], indices).movedim(-1, dim), indices.movedim(-1, dim)


@rule("topk")
def _topk(x: Value, count: int, dim: int, largest: bool, in_order: bool) -> Any:
    return [each.with_cells(each.cells.take(range(count), dim)) for each in _sort(x, dim, largest)]


@rule("_is_all_true")
def _assertion(x: Value) -> Value:
    """torch.distributions checks its arguments with this operation."""
    x.eq(0).require_up_to(0, "a distribution's arguments, or the value given to it, are invalid")
    return x.lift(1)


rules(
    {
        "sum": Value.sum,
        "mean": Value.mean,
        "amax": Value.max,
        "amin": Value.min,
        "max": partial(_extreme, Value.max),
        "min": partial(_extreme, Value.min),
        "argmax": lambda x, dim, keepdim: _extreme(Value.max, _last(x, dim), -1)[1],
        "argmin": lambda x, dim, keepdim: _extreme(Value.min, _last(x, dim), -1)[1],
        "any": lambda x, dim=None, keepdim=False: x.ne(0).max(dim),
        "all": lambda x, dim=None, keepdim=False: x.eq(0).max(dim).eq(0),
        "count_nonzero": lambda x, dim=None: x.ne(0).sum(dim),
        "cumsum": partial(_scan, Value.__add__),
        "cumprod": partial(_scan, Value.__mul__),
        "_log_softmax_backward_data": lambda grad, y, dim, _: (
            grad - y.exp() * grad.sum(dim, keepdim=True)
        ),
    }
)
