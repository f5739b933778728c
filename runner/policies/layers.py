"""The pieces that networks are put together from."""

from typing import Literal

import torch
from torch import Tensor, nn

Activation = Literal["relu", "tanh", "gelu", "none"]


def activation_layers(name: Activation) -> list[nn.Module]:
    if name == "relu":
        return [nn.ReLU(inplace=True)]
    return [] if name == "none" else [nn.Tanh() if name == "tanh" else nn.GELU()]


def orthogonal(inputs: int, outputs: int, gain: float, bias: bool = True) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias)
    nn.init.orthogonal_(linear.weight, gain)
    if bias:
        nn.init.zeros_(linear.bias)
    return linear


class Memory:
    """Hands each recurrent layer in turn its part of the state, and takes its new one."""

    def __init__(self, state: Tensor, starts: Tensor) -> None:
        self.starts = starts[..., None]  # [time, env, 1]: the state is zero before such a step
        self.kept: list[Tensor] = []
        self._rest = state

    def take(self, size: int) -> Tensor:
        part, self._rest = self._rest[:, :size], self._rest[:, size:]
        return part


class Stateful(nn.Module):
    """Its `forward` takes the memory too. With any state, inputs are `[time, env, in]`."""

    state_size: int


def through(layer: nn.Module, inputs: Tensor, memory: Memory | None) -> Tensor:
    outputs: Tensor = layer(inputs, memory) if isinstance(layer, Stateful) else layer(inputs)
    return outputs


class _Composite(Stateful, nn.ModuleList):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__(layers)
        self.state_size = sum(layer.state_size for layer in layers if isinstance(layer, Stateful))


class Chain(_Composite):
    """One layer after the other."""

    def forward(self, inputs: Tensor, memory: Memory | None = None) -> Tensor:
        for layer in self:
            inputs = through(layer, inputs, memory)
        return inputs


class Branches(_Composite):
    """Layers side by side: each gets the inputs, and their outputs are joined."""

    def forward(self, inputs: Tensor, memory: Memory | None = None) -> Tensor:
        return torch.cat([through(layer, inputs, memory) for layer in self], -1)


class Constants(nn.Module):
    """Outputs that are learnt, and are the same for any input."""

    def __init__(self, count: int, value: float) -> None:
        super().__init__()
        self.values = nn.Parameter(torch.full((count,), float(value)))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.values.expand(*inputs.shape[:-1], -1)
