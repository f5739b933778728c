"""Self-attention among the cells of a picture, pooled by the maximum of each feature.

Zambaldi et al., 2019: "Deep Reinforcement Learning with Relational Inductive Biases".
"""

from dataclasses import dataclass

import torch
from torch import nn


class RelationalBlock(nn.Module):
    def __init__(self, size, heads):
        super().__init__()
        self.attention = nn.MultiheadAttention(size, heads, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size))
        self.norm = nn.LayerNorm(size)

    def forward(self, entities):
        attended, _ = self.attention(entities, entities, entities, need_weights=False)
        return self.norm(entities + self.mlp(attended))


class Relational(nn.Module):
    @dataclass(frozen=True)
    class Config:
        entity_size: int = 16
        heads: int = 2
        rounds: int = 1  # of the one block, whose weights they share
        hidden_size: int = 64

    def __init__(self, config, spaces):
        super().__init__()
        (image,) = spaces.observations.fields
        rows, columns, self.channels = image.shape
        self.rounds = config.rounds
        self.register_buffer(
            "coordinates",
            torch.cartesian_prod(torch.linspace(-1, 1, rows), torch.linspace(-1, 1, columns)),
        )
        self.embed = nn.Linear(self.channels + 2, config.entity_size)
        self.block = RelationalBlock(config.entity_size, config.heads)
        self.mlp = nn.Sequential(
            nn.Linear(config.entity_size, config.hidden_size), nn.ReLU(inplace=True)
        )
        self.actor = nn.Linear(config.hidden_size, spaces.actions.outputs)
        self.critic = nn.Linear(config.hidden_size, 1)

    def forward(self, observations):
        batch = observations.size(0)
        cells = observations.reshape(batch, -1, self.channels)
        tagged = torch.cat([cells, self.coordinates.expand(batch, -1, -1)], dim=-1)
        entities = torch.relu(self.embed(tagged))
        for _ in range(self.rounds):
            entities = self.block(entities)
        hidden = self.mlp(entities.max(dim=1).values)
        return self.actor(hidden), self.critic(hidden).squeeze(-1)
