# my_policy.py
from dataclasses import dataclass

from torch import nn


class Residual(nn.Module):
    @dataclass(frozen=True)
    class Config:  # optional: each field is a key, as in policy.width=64
        width: int = 32

    def __init__(self, config, spaces):
        super().__init__()
        self.encoder = nn.Linear(spaces.observations.size, config.width)
        self.block = nn.Sequential(
            nn.LayerNorm(config.width), nn.Linear(config.width, config.width)
        )
        self.head = nn.Linear(config.width, spaces.actions.outputs + 1)

    def forward(self, observations):
        hidden = self.encoder(observations).relu()
        outputs = self.head(hidden + self.block(hidden).relu())
        return outputs[:, :-1], outputs[:, -1]
