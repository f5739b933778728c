"""Recurrent policies: a linear encoder, and then minGRU or LSTM layers.

A layer maps `[time, env, width]` to the same shape. Gates and states are float32 at any
precision, because rounding errors would add up over an episode.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from runner.envs.batch import Spaces
from runner.policies.actor_critic import ActorCritic, ActorCriticConfig
from runner.policies.layers import Stateful, StateParts, orthogonal
from runner.policies.size import Size
from runner.ranges import Range


class MinGRU(Stateful):
    """The minGRU of Feng et al. (2024), with a highway gate that lets the input through.

    g(c) = c + 0.5 where c >= 0, else sigmoid(c)
    h    = (1 - sigmoid(z)) h_before + sigmoid(z) g(c)
    out  = sigmoid(p) h + (1 - sigmoid(p)) input
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.state_size = width
        self.gates = orthogonal(width, 3 * width, 1, bias=False)

    @staticmethod
    def size(width: int) -> Size:
        return Size.linear(width, 3 * width, bias=False) + Size(activations=9 * width, state=width)

    def forward(self, inputs: Tensor, state: StateParts) -> Tensor:
        h, hidden = state.take(self.state_size), []
        c, z, p = self.gates(inputs).to(h.dtype).chunk(3, -1)
        update = z.sigmoid()
        increments = update * torch.where(c >= 0, c + 0.5, c.sigmoid())
        decays = (1 - update).masked_fill(state.starts, 0)
        for increment, decay in zip(increments.unbind(), decays.unbind(), strict=True):
            h = torch.addcmul(increment, decay, h)
            hidden.append(h)
        state.next_parts.append(h)
        return torch.lerp(inputs.to(h.dtype), torch.stack(hidden), p.sigmoid())


class LSTM(Stateful):
    """Computes what torch.nn.LSTM does, but can reset its state (h, c) within a sequence."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.state_size = 2 * width
        self.from_input = orthogonal(width, 4 * width, 1)
        self.from_state = orthogonal(width, 4 * width, 1, bias=False)

    @staticmethod
    def size(width: int) -> Size:
        products = Size.linear(width, 4 * width) + Size.linear(width, 4 * width, bias=False)
        return products + Size(activations=6 * width, state=2 * width)

    def forward(self, inputs: Tensor, state: StateParts) -> Tensor:
        h, c = state.take(self.state_size).chunk(2, -1)
        outputs = []
        for gates, starts in zip(self.from_input(inputs).unbind(), state.starts, strict=True):
            h, c = h.masked_fill(starts, 0), c.masked_fill(starts, 0)
            i, f, g, o = (gates + self.from_state(h)).to(c.dtype).chunk(4, -1)
            c = torch.addcmul(f.sigmoid() * c, i.sigmoid(), g.tanh())
            h = o.sigmoid() * c.tanh()
            outputs.append(h)
        state.next_parts += [h, c]
        return torch.stack(outputs)


_CELLS: dict[str, type[MinGRU | LSTM]] = {"mingru": MinGRU, "lstm": LSTM}


@dataclass(frozen=True)
class RecurrentConfig(ActorCriticConfig):
    num_layers: Annotated[int, Range(1, 1000)]
    cell: Literal["mingru", "lstm"]

    def size(self, spaces: Spaces) -> Size:
        encoder = self.layer_size(spaces.observations.size, self.hidden_size, first=True)
        cells = _CELLS[self.cell].size(self.hidden_size) * self.num_layers
        return self.with_heads(encoder + cells, self.hidden_size, spaces)


class Recurrent(ActorCritic):
    Config = RecurrentConfig

    def __init__(self, config: RecurrentConfig, spaces: Spaces) -> None:
        def trunk() -> list[nn.Module]:
            return [
                *config.hidden_layer(spaces.observations.size),
                *(_CELLS[config.cell](config.hidden_size) for _ in range(config.num_layers)),
            ]

        super().__init__(config, spaces, trunk, config.hidden_size)
