"""A memory of complex traces that decay and rotate, in its recurrent form.

Morad et al., 2023: "Reinforcement Learning with Fast and Forgetful Memory".
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn


class ForgetfulMemory(nn.Module):
    @dataclass(frozen=True)
    class Config:
        hidden_size: int = 32
        traces: int = 8
        contexts: int = 4
        longest_period: int = 128

    def __init__(self, config, spaces):
        super().__init__()
        size = config.hidden_size
        self.memory_shape = (config.traces, config.contexts)
        self.state_size = 2 * config.traces * config.contexts
        self.encoder = nn.Sequential(nn.Linear(spaces.observations.size, size), nn.LeakyReLU())
        self.write = nn.Linear(size, 2 * config.traces)
        self.read = nn.Linear(self.state_size, size)
        self.gate = nn.Linear(size, size)
        self.skip = nn.Linear(size, size)
        slowest = -math.log(0.01) / config.longest_period
        self.decay = nn.Parameter(torch.linspace(slowest, 0.5, config.traces))
        periods = torch.linspace(1, config.longest_period, config.contexts)
        self.frequency = nn.Parameter(2 * math.pi / periods)
        self.actor = nn.Linear(size, spaces.actions.outputs)
        self.critic = nn.Linear(size, 1)
        nn.init.orthogonal_(self.actor.weight, gain=0.01)
        nn.init.zeros_(self.actor.bias)

    def forward(self, observations, state, starts):
        x = self.encoder(observations)
        written = F.glu(self.write(x), dim=-1)
        gamma = torch.exp(-self.decay.abs()[:, None] - 1j * self.frequency[None, :])

        memory = torch.complex(*state.chunk(2, dim=-1)).unflatten(-1, self.memory_shape)
        memories = []
        for trace, start in zip(written, starts, strict=True):
            memory = gamma * memory.masked_fill(start[:, None, None], 0) + trace.unsqueeze(-1)
            memories.append(memory)
        memories = torch.stack(memories).flatten(2)
        states = torch.cat([memories.real, memories.imag], dim=-1)

        z = self.read(states)
        gate = torch.sigmoid(self.gate(x))
        y = F.layer_norm(z, z.shape[-1:]) * gate + self.skip(x) * (1 - gate)
        return self.actor(y), self.critic(y).squeeze(-1), states[-1]
