"""A linear layer, and then recurrent ones."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from torch import nn

from runner.envs.batch import Spaces
from runner.policies.cells import LSTM, MinGRU
from runner.policies.layers import activation_layers, orthogonal
from runner.policies.size import Size
from runner.policies.stack import Stack, StackConfig
from runner.ranges import Range

_CELLS: dict[str, type[MinGRU | LSTM]] = {"mingru": MinGRU, "lstm": LSTM}


@dataclass(frozen=True)
class RecurrentConfig(StackConfig):
    num_layers: Annotated[int, Range(1, 1000)]
    cell: Literal["mingru", "lstm"]

    def size(self, spaces: Spaces) -> Size:
        encoder = Size.linear(spaces.observations.size, self.hidden_size, first=True)
        cells = _CELLS[self.cell].size(self.hidden_size) * self.num_layers
        return self.with_heads(encoder + cells, self.hidden_size, spaces)


class Recurrent(Stack):
    Config = RecurrentConfig

    def __init__(self, config: RecurrentConfig, spaces: Spaces) -> None:
        def trunk() -> list[nn.Module]:
            return [
                orthogonal(spaces.observations.size, config.hidden_size, math.sqrt(2)),
                *activation_layers(config.activation),
                *(_CELLS[config.cell](config.hidden_size) for _ in range(config.num_layers)),
            ]

        super().__init__(config, spaces, trunk, config.hidden_size)
