"""Recurrent networks as users write them: a loop over time around one step."""

import torch
from torch import nn


class Looped(nn.Module):
    states = 1  # vectors of `width` floats

    def __init__(self, spaces, width):
        super().__init__()
        self.state_size = self.states * width
        self.cell = self.make_cell(spaces.observations.size, width)
        self.head = nn.Linear(self.state_size, spaces.actions.outputs + 1)

    def forward(self, observations, state, starts):
        states = []
        for inputs, start in zip(observations, starts, strict=True):
            states.append(state := self.step(inputs, state * ~start[:, None]))
        outputs = self.head(torch.stack(states))
        return outputs[..., :-1], outputs[..., -1], state


class GRUCell(Looped):
    make_cell = nn.GRUCell

    def step(self, inputs, state):
        return self.cell(inputs, state)


class LSTMCell(Looped):
    states, make_cell = 2, nn.LSTMCell

    def step(self, inputs, state):
        return torch.cat(self.cell(inputs, state.chunk(2, 1)), 1)


class Leaky(Looped):
    """Linear in the state, so the engine scans it where a sequence fits into a tile."""

    def make_cell(self, features, width):
        return nn.Linear(features, 2 * width)

    def step(self, inputs, state):
        gate, candidate = self.cell(inputs).chunk(2, 1)
        return gate.sigmoid() * state + (1 - gate.sigmoid()) * candidate


class Saturating(Leaky):
    """Element by element too, but not linear in the state."""

    def step(self, inputs, state):
        return super().step(inputs, state).tanh()


MODULES = (GRUCell, LSTMCell, Leaky, Saturating)
