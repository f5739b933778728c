"""The layers and containers that the built-in networks are made of."""

from typing import Literal

import torch
from torch import Tensor, nn

Activation = Literal["relu", "tanh", "gelu", "none"]


def activation_layers(name: Activation) -> list[nn.Module]:
    layers = {"relu": nn.ReLU(inplace=True), "tanh": nn.Tanh(), "gelu": nn.GELU()}
    return [] if name == "none" else [layers[name]]


def orthogonal(inputs: int, outputs: int, gain: float, bias: bool = True) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias)
    nn.init.orthogonal_(linear.weight, gain)
    if bias:
        nn.init.zeros_(linear.bias)
    return linear


class StateParts:
    """Splits the flat `[env, state]` tensor among the layers, and collects their next states."""

    def __init__(self, state: Tensor, starts: Tensor) -> None:
        self.starts = starts[..., None]  # [time, env, 1]: the state is reset before these steps
        self.next_parts: list[Tensor] = []
        self._rest = state

    def take(self, size: int) -> Tensor:
        part, self._rest = self._rest[:, :size], self._rest[:, size:]
        return part


class Stateful(nn.Module):
    """A layer whose `forward` also takes a `StateParts`."""

    state_size: int


def _call(layer: nn.Module, inputs: Tensor, state: StateParts | None) -> Tensor:
    outputs: Tensor = layer(inputs, state) if isinstance(layer, Stateful) else layer(inputs)
    return outputs


class _Composite(Stateful, nn.ModuleList):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__(layers)
        self.state_size = sum(layer.state_size for layer in layers if isinstance(layer, Stateful))


class Chain(_Composite):
    def forward(self, inputs: Tensor, state: StateParts | None = None) -> Tensor:
        for layer in self:
            inputs = _call(layer, inputs, state)
        return inputs


class Branches(_Composite):
    """Runs each of its layers on the same inputs, and concatenates their outputs."""

    def forward(self, inputs: Tensor, state: StateParts | None = None) -> Tensor:
        return torch.cat([_call(layer, inputs, state) for layer in self], -1)


class Residual(Chain):
    """Adds its inputs to the outputs of its layers."""

    def forward(self, inputs: Tensor, state: StateParts | None = None) -> Tensor:
        return inputs + super().forward(inputs, state)


class Constants(nn.Module):
    """Learnt outputs that do not depend on the input."""

    def __init__(self, count: int, value: float) -> None:
        super().__init__()
        self.values = nn.Parameter(torch.full((count,), float(value)))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.values.expand(*inputs.shape[:-1], -1)
