"""Recurrent layers, `[time, env, width]` in and out.

Gates and state are float32 under any precision: rounding would add up over an episode.
"""

import torch
from torch import Tensor

from runner.policies.layers import Memory, Stateful, orthogonal
from runner.policies.size import Size


class MinGRU(Stateful):
    """Feng et al. (2024), with an output gate that lets the input through.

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

    def forward(self, inputs: Tensor, memory: Memory) -> Tensor:
        h, states = memory.take(self.state_size), []
        c, z, p = self.gates(inputs).to(h.dtype).chunk(3, -1)
        update = z.sigmoid()
        added = update * torch.where(c >= 0, c + 0.5, c.sigmoid())
        kept = (1 - update).masked_fill(memory.starts, 0)
        for new, share in zip(added.unbind(), kept.unbind(), strict=True):
            h = torch.addcmul(new, share, h)
            states.append(h)
        memory.kept.append(h)
        return torch.lerp(inputs.to(h.dtype), torch.stack(states), p.sigmoid())


class LSTM(Stateful):
    """As torch.nn.LSTM, which cannot forget in the middle of a sequence. The state is h, then c."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.state_size = 2 * width
        self.from_input = orthogonal(width, 4 * width, 1)
        self.from_state = orthogonal(width, 4 * width, 1, bias=False)

    @staticmethod
    def size(width: int) -> Size:
        products = Size.linear(width, 4 * width) + Size.linear(width, 4 * width, bias=False)
        return products + Size(activations=6 * width, state=2 * width)

    def forward(self, inputs: Tensor, memory: Memory) -> Tensor:
        h, c = memory.take(self.state_size).chunk(2, -1)
        outputs = []
        for gates, starts in zip(self.from_input(inputs).unbind(), memory.starts, strict=True):
            h, c = h.masked_fill(starts, 0), c.masked_fill(starts, 0)
            i, f, g, o = (gates + self.from_state(h)).to(c.dtype).chunk(4, -1)
            c = torch.addcmul(f.sigmoid() * c, i.sigmoid(), g.tanh())
            h = o.sigmoid() * c.tanh()
            outputs.append(h)
        memory.kept += [h, c]
        return torch.stack(outputs)
