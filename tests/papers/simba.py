"""Pre-norm residual blocks and a last layer norm, after observations that are standardised.

Lee et al., 2025: "SimBa: Simplicity Bias for Scaling Up Parameters in Deep Reinforcement
Learning". `policy.scaling.kind=running` does the standardising.
"""

from dataclasses import dataclass

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(size),
            nn.Linear(size, 4 * size),
            nn.ReLU(inplace=True),
            nn.Linear(4 * size, size),
        )

    def forward(self, x):
        return x + self.layers(x)


def tower(inputs, size, blocks, outputs, gain):
    head = nn.Linear(size, outputs)
    nn.init.orthogonal_(head.weight, gain)
    nn.init.zeros_(head.bias)
    return nn.Sequential(
        nn.Linear(inputs, size), *(Block(size) for _ in range(blocks)), nn.LayerNorm(size), head
    )


class SimBa(nn.Module):
    """For continuous actions."""

    @dataclass(frozen=True)
    class Config:
        hidden_size: int = 16
        actor_blocks: int = 1
        critic_blocks: int = 2

    def __init__(self, config, spaces):
        super().__init__()
        inputs, parts = spaces.observations.size, spaces.actions.outputs // 2
        self.actor = tower(inputs, config.hidden_size, config.actor_blocks, parts, gain=0.01)
        self.critic = tower(inputs, config.hidden_size, config.critic_blocks, 1, gain=1.0)
        self.log_std = nn.Parameter(torch.zeros(parts))

    def forward(self, observations):
        mean = self.actor(observations)
        outputs = torch.cat([self.log_std.expand_as(mean), mean], dim=-1)
        return outputs, self.critic(observations).squeeze(-1)
