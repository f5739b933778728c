"""A policy's layers as the kernels' layers, on the same memory."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from runner.envs.actions import Actions
from runner.extension import native
from runner.optim.flat import pin
from runner.policies.cells import LSTM, MinGRU
from runner.policies.estimator import Estimator
from runner.policies.layers import Branches, Chain, Constants
from runner.policies.policy import Policy
from runner.policies.stack import Stack

_DTYPES = (torch.float32, torch.int64, torch.bool, torch.uint8)


class NoTwinError(Exception):
    """Why a step cannot be fused."""


def shared(tensor: Tensor) -> NDArray[Any]:
    """The tensor's own memory, as the kernels take it."""
    if tensor.dtype not in _DTYPES or not tensor.is_contiguous():
        raise NoTwinError("the kernels take only contiguous float32, int64, bool and uint8 tensors")
    return tensor.detach().numpy()


def _weights(parameter: Tensor) -> native.Weights:
    pin(parameter)
    # A policy that only acts has no gradient, and nothing is written to the stand-in.
    gradient = torch.empty_like(parameter) if parameter.grad is None else parameter.grad
    return native.Weights(shared(parameter), shared(gradient))


def _layer(module: nn.Module, inputs: int, relu: bool = False) -> native.Layer:
    """By its exact type, since a subclass may compute anything."""
    if type(module) is nn.Linear:
        bias = None if module.bias is None else _weights(module.bias)
        return native.Dense(_weights(module.weight), bias, relu)
    if type(module) in (nn.ReLU, nn.Tanh) or (
        type(module) is nn.GELU and module.approximate == "none"
    ):
        return native.Activate(getattr(native.Activation, type(module).__name__.lower()), inputs)
    if type(module) is Constants:
        return native.Constants(_weights(module.values), inputs)
    if type(module) is MinGRU:
        return native.MinGRU(_weights(module.gates.weight))
    if type(module) is LSTM:
        parameters = (module.from_input.weight, module.from_input.bias, module.from_state.weight)
        return native.LSTM(*map(_weights, parameters))
    if type(module) is Branches:
        return native.Branches([_layer(branch, inputs) for branch in module])
    if type(module) is Chain:
        return _chain(module, inputs)
    raise NoTwinError(f"the layer {type(module).__name__} has no kernel")


def _chain(chain: Iterable[nn.Module], inputs: int) -> native.Layer:
    modules, layers = list(chain), []
    while modules:
        module = modules.pop(0)
        biased = type(module) is nn.Linear and module.bias is not None
        if relu := biased and bool(modules) and type(modules[0]) is nn.ReLU:
            modules.pop(0)
        layers.append(_layer(module, inputs, relu))
        inputs = layers[-1].outputs
    return native.Chain(layers)


def choosing(space: Actions) -> native.Choosing:
    readout = asdict(space.readout) | {"kind": getattr(native.Readout, space.readout.kind)}
    return native.Choosing(space.choices, space.parts, **readout)


def fuse_network(module: nn.Module, more: int = 0) -> native.Network:
    """`more` counts an estimator's further inputs."""
    if isinstance(module, Estimator):
        layers, actions = module.layers, native.Choosing((), 1, native.Readout.none)
    elif isinstance(module, Policy) and isinstance(module.network, Stack):
        layers, actions = module.network.layers, choosing(module.spaces.actions)
    else:
        raise NoTwinError(
            f"the network {type(getattr(module, 'network', module)).__name__} has no kernel"
        )
    scaling = module.scaling
    offset, scale, limit = map(shared, (scaling.offset, scaling.scale, scaling.limit))
    exploration = getattr(module, "exploration", None)
    exploration = None if exploration is None else shared(exploration)
    return native.Network(
        offset, scale, limit, _layer(layers, len(offset) + more), actions, exploration
    )
