"""Activations and their derivatives, which match torch's at non-differentiable points."""

import math

import numpy as np

from runner.engine.rules.registry import rule, rules
from runner.engine.values import Like, Value

_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _sigmoid(x: Value) -> Value:
    return x.map("sigmoid")


def softplus(x: Value) -> Value:
    return x.map("relu") + (-abs(x)).exp().map("log1p")


@rule("threshold_backward")
def _threshold_backward(grad: Value, x: Value, threshold: Value) -> Value:
    return grad.map("relu_backward", x - threshold)


@rule("elu")
def _elu(x: Value, alpha: Value, scale: Like, input_scale: Like) -> Value:
    return (x > 0).if_else(x, (x * input_scale).map("expm1") * alpha) * scale


@rule("elu_backward")
def _elu_backward(
    grad: Value, alpha: Value, scale: Value, input_scale: Value, is_result: bool, x: Value
) -> Value:
    below = x + alpha * scale if is_result else (x * input_scale).exp() * (alpha * scale)
    return grad * (x > 0).if_else(scale, below * input_scale)


def _gelu_tanh(x: Value) -> Value:
    return (x * (x * x * (_GELU_SCALE * _GELU_CUBIC) + _GELU_SCALE)).map("tanh")


@rule("gelu")
def _gelu(x: Value, approximate: str) -> Value:
    return x.map("gelu") if approximate == "none" else x * (_gelu_tanh(x) * 0.5 + 0.5)


@rule("gelu_backward")
def _gelu_backward(grad: Value, x: Value, approximate: str) -> Value:
    if approximate == "none":
        return grad * x.map("gelu_slope")
    inner_slope = x * x * (1.5 * _GELU_SCALE * _GELU_CUBIC) + _GELU_SCALE / 2
    tanh = _gelu_tanh(x)
    return grad * (tanh * 0.5 + 0.5 + (x * inner_slope).map("tanh_backward", tanh))


@rule("mish_backward")
def _mish_backward(grad: Value, x: Value) -> Value:
    gate = softplus(x).map("tanh")
    return grad * (gate + (x * _sigmoid(x)).map("tanh_backward", gate))


@rule("glu")
def _glu(x: Value, dim: int) -> Value:
    values, gates = x.split(2, dim)
    return values * _sigmoid(gates)


@rule("glu_backward")
def _glu_backward(grad: Value, x: Value, dim: int) -> Value:
    values, gates = x.split(2, dim)
    halves = grad * _sigmoid(gates), (grad * values).map("sigmoid_backward", _sigmoid(gates))
    return x.with_cells(np.concatenate([half.cells for half in halves], dim))


rules(
    {
        "threshold": lambda x, threshold, value: (x <= threshold).if_else(value, x),
        "leaky_relu": lambda x, slope: (x > 0).if_else(x, x * slope),
        "leaky_relu_backward": lambda grad, x, slope, _: (x > 0).if_else(grad, grad * slope),
        "_prelu_kernel": lambda x, slope: (x > 0).if_else(x, x * slope),
        "_prelu_kernel_backward": lambda grad, x, slope: (
            (x > 0).if_else(grad, grad * slope),
            (x > 0).if_else(0, grad * x),
        ),
        "celu": lambda x, alpha: _elu(x, alpha, 1, 1 / alpha),
        "silu": lambda x: x * _sigmoid(x),
        "silu_backward": lambda grad, x: (
            grad * (_sigmoid(x) + x.map("sigmoid_backward", _sigmoid(x)))
        ),
        "mish": lambda x: x * softplus(x).map("tanh"),
        "softplus": lambda x, beta, limit: (x * beta > limit).if_else(x, softplus(x * beta) / beta),
        "softplus_backward": lambda grad, x, beta, limit: (x * beta > limit).if_else(
            grad, grad * _sigmoid(x * beta)
        ),
        "log_sigmoid_forward": lambda x: (-softplus(-x), x),
        "log_sigmoid_backward": lambda grad, x, _: grad * _sigmoid(-x),
        "hardtanh": Value.clamp,
        "hardtanh_backward": lambda grad, x, low, high: ((x > low) * (x < high)).if_else(grad, 0),
        "hardsigmoid": lambda x: (x + 3).clamp(0, 6) / 6,
        "hardsigmoid_backward": lambda grad, x: (abs(x) < 3).if_else(grad / 6, 0),
        "hardswish": lambda x: x * (x + 3).clamp(0, 6) / 6,
        "hardswish_backward": lambda grad, x: grad * (abs(x) < 3).if_else(x / 3 + 0.5, x > 0),
        "hardshrink": lambda x, limit: (abs(x) <= limit).if_else(0, x),
        "softshrink": lambda x, limit: x - x.clamp(-limit, limit),
        "hardshrink_backward": lambda grad, x, limit: (abs(x) <= limit).if_else(0, grad),
        "softshrink_backward": lambda grad, x, limit: (abs(x) <= limit).if_else(0, grad),
    }
)
