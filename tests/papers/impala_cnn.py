"""The residual IMPALA network, with the width multiplier of Procgen.

Cobbe et al., 2020: "Leveraging Procedural Generation to Benchmark Reinforcement Learning".
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn


class ResidualBlock(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x):
        out = self.conv1(F.relu(x))
        out = self.conv2(F.relu(out, inplace=True))
        out += x
        return out


class ImpalaCNN(nn.Module):
    @dataclass(frozen=True)
    class Config:
        stages: int = 1
        width: int = 1
        hidden_size: int = 64

    def __init__(self, config, spaces):
        super().__init__()
        (image,) = spaces.observations.fields
        self.image_shape = rows, columns, channels = image.shape
        layers, inputs = [], channels
        for depth in (16, 32, 32)[: config.stages]:
            depth *= config.width
            layers += [
                nn.Conv2d(inputs, depth, 3, padding=1),
                nn.MaxPool2d(3, stride=2, padding=1),
                ResidualBlock(depth),
                ResidualBlock(depth),
            ]
            inputs = depth
        self.convs = nn.Sequential(*layers, nn.Flatten(), nn.ReLU())
        with torch.no_grad():
            features = self.convs(torch.zeros(1, channels, rows, columns)).shape[1]
        self.fc = nn.Linear(features, config.hidden_size)
        self.actor = nn.Linear(config.hidden_size, spaces.actions.outputs)
        self.critic = nn.Linear(config.hidden_size, 1)
        nn.init.orthogonal_(self.actor.weight, gain=0.01)
        nn.init.zeros_(self.actor.bias)

    def forward(self, observations):
        images = observations.view(-1, *self.image_shape).permute(0, 3, 1, 2)
        hidden = F.relu(self.fc(self.convs(images)))
        return self.actor(hidden), self.critic(hidden).squeeze(-1)
