"""A network for board games that are won by a line of pieces, such as Connect Four."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn

from runner.envs.batch import Spaces
from runner.envs.observations import SpaceError
from runner.policies.layers import orthogonal
from runner.ranges import Count

_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_MESSAGE_SCALE = 0.3  # a cell adds up the features of about ten lines


@dataclass(frozen=True)
class LinesConfig:
    line_length: Count
    channels: Count
    num_layers: Count
    hidden_size: Count


def incidence(rows: int, columns: int, length: int) -> Tensor:
    """Returns `[line, row, column]`, with 1 where a straight line of this length covers a cell."""
    lines = []
    for row, column, (down, right) in product(range(rows), range(columns), _DIRECTIONS):
        cells = [(row + i * down, column + i * right) for i in range(length)]
        if all(0 <= y < rows and 0 <= x < columns for y, x in cells):
            lines.append(line := torch.zeros(rows, columns))
            line[tuple(zip(*cells, strict=True))] = 1
    return torch.stack(lines)


class Lines(nn.Module):
    """Passes messages between the cells of a board and the lines through them.

    All lines share their weights, and so do the groups of cells that belong to one action. What is
    learnt about a threat in one place therefore holds in every place and direction.
    """

    Config = LinesConfig
    incidence: Tensor  # [line, cell], with the cells in the order of their actions

    def __init__(self, config: LinesConfig, spaces: Spaces) -> None:
        super().__init__()
        space, self._actions = spaces.observations, spaces.actions.outputs
        boards = [i for i, field in enumerate(space.fields) if len(field.shape) == 3]
        if len(boards) != 1:
            raise SpaceError("policy=lines needs one board of shape [row, column, plane]")
        self._board, self._shape = space.slices[boards[0]], space.fields[boards[0]].shape
        rows, columns, planes = self._shape
        if spaces.actions.choices != (self._actions,) or self._actions not in (
            columns,
            rows * columns,
        ):
            raise SpaceError(
                "policy=lines needs one action for each column or each cell, and one output for "
                "each action. Use policy=cnn"
            )
        if config.line_length > max(rows, columns):
            raise SpaceError(f"policy.line_length={config.line_length} does not fit on the board")
        self._by_column = self._actions == columns
        lines = incidence(rows, columns, config.line_length)
        lines = lines.transpose(1, 2) if self._by_column else lines
        self.register_buffer("incidence", lines.flatten(1).contiguous(), persistent=False)

        channels, group = config.channels, rows * columns // self._actions
        widths = [planes] + [channels] * (config.num_layers - 1)
        to_lines = [nn.Linear(width, channels) for width in widths]
        # The first layer starts as random thresholds on the numbers of each side's pieces.
        nn.init.normal_(to_lines[0].weight)
        nn.init.uniform_(to_lines[0].bias, -2, 0.5)
        self._hidden = [orthogonal(group * (w + channels), group * channels, 1) for w in widths]
        self.to_lines, self.to_cells = nn.ModuleList(to_lines), nn.ModuleList(self._hidden)
        self.summary = orthogonal(rows * columns * channels, config.hidden_size, math.sqrt(2))
        self.local_head = orthogonal(group * channels, 1, 0.01)
        self.local_head.register_parameter("bias", None)  # It would shift all logits alike.
        self.global_head = orthogonal(config.hidden_size, self._actions + 1, 0.1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        board = torch.unflatten(observations[:, self._board], 1, self._shape)
        cells = (board.transpose(1, 2) if self._by_column else board).flatten(1, 2)
        gate = _MESSAGE_SCALE * (1 - cells.sum(2, keepdim=True))  # Only empty cells get messages.
        for layer, (to_lines, to_cells) in enumerate(
            zip(self.to_lines, self.to_cells, strict=True)
        ):
            lines = to_lines((cells.mT @ self.incidence.T).mT).relu()  # [sample, line, channel]
            messages = (lines.mT @ self.incidence).mT * gate  # [sample, cell, channel]
            new = to_cells(self._grouped(torch.cat([cells, messages], 2))).relu().view_as(messages)
            cells = cells + new if layer else new
        shared = self.global_head(self.summary(cells.flatten(1)).relu())
        return self.local_head(self._grouped(cells))[..., 0] + shared[:, :-1], shared[:, -1]

    def _grouped(self, cells: Tensor) -> Tensor:
        """Maps `[sample, cell, channel]` to `[sample, action, feature]`."""
        return torch.unflatten(cells, 1, (self._actions, -1)).flatten(2)

    def hidden_matrices(self) -> list[Tensor]:
        return [layer.weight for layer in (*self._hidden, self.summary)]
