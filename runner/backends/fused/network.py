"""A policy's layers as the kernels' layers, on the same memory."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from runner.extension import native
from runner.policies.policy import Policy

_ACTIVATIONS: dict[type[nn.Module], native.Activation] = {nn.ReLU: native.Activation.relu}


class NoTwinError(Exception):
    """Why a step cannot be fused."""


def shared(tensor: Tensor) -> NDArray[Any]:
    """The tensor's own memory, as the kernels take it."""
    if tensor.dtype not in (torch.float32, torch.int64, torch.bool) or not tensor.is_contiguous():
        raise NoTwinError("the kernels take only contiguous float32, int64 and bool tensors")
    return tensor.detach().numpy()


def _gradient(parameter: Tensor) -> NDArray[Any]:
    # A policy that only acts has none, and nothing is written to the stand-in.
    return shared(torch.empty_like(parameter) if parameter.grad is None else parameter.grad)


def fuse_network(policy: Policy) -> native.Network:
    modules = list(policy.layers)
    layers = []
    while modules:
        linear = modules.pop(0)
        if type(linear) is not nn.Linear or linear.bias is None:
            raise NoTwinError(f"the layer {linear} has no kernel")
        activation = native.Activation.none
        if modules and type(modules[0]) in _ACTIVATIONS:
            activation = _ACTIVATIONS[type(modules.pop(0))]
        parameters = (linear.weight, linear.bias)
        weight, bias = map(shared, parameters)
        weight_gradient, bias_gradient = map(_gradient, parameters)
        layers.append(native.Dense(weight, bias, weight_gradient, bias_gradient, activation))
    scaling = policy.scaling
    return native.Network(
        shared(scaling.offset), shared(scaling.scale), shared(scaling.limit), layers
    )
