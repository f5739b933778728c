"""Convolutions on each image of the observation, and an MLP on those and on all other fields."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from runner.envs.batch import Spaces
from runner.envs.observations import Field, MisfitError, Observations
from runner.policies.layers import activation_layers
from runner.policies.mlp import MLPConfig
from runner.policies.size import Size
from runner.policies.stack import Stack
from runner.ranges import Count

_LARGE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. (2015), for sides from 36
_SMALL = ((16, 3, 1), (32, 3, 2))  # for sides from 5


def channels_last(field: Field) -> bool:
    return len(field.shape) >= 3 and field.shape[-1] <= field.shape[-3]


def planes(field: Field) -> tuple[int, ...]:
    """Channels, height and width. Channels are the shorter end of the last three axes, times any
    axis of stacked frames before those.
    """
    height, width = field.shape[-3:-1] if channels_last(field) else field.shape[-2:]
    return field.size // (height * width), height, width


@dataclass(frozen=True)
class CNNConfig(MLPConfig):
    convolutions: Literal["auto"] | tuple[tuple[Count, ...], ...]

    def plan(self, field: Field) -> list[tuple[int, ...]]:
        """For each convolution: channels in and out, kernel, stride, and pixels out."""
        before, height, width = planes(field)
        usual = _LARGE if min(height, width) >= 36 else _SMALL
        layers: list[tuple[int, ...]] = []
        for layer in usual if self.convolutions == "auto" else self.convolutions:
            if len(layer) != 3 or layer[1] > min(height, width):
                raise MisfitError(
                    f"{field.name} of shape {[*field.shape]} does not fit policy.convolutions. "
                    "Give a list of [channels,kernel,stride] with smaller kernels, as in [[16,1,1]]"
                )
            channels, kernel, stride = layer
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
            layers.append((before, channels, kernel, stride, height * width))
            before = channels
        return layers

    def features(self, observations: Observations) -> int:
        plans = {f: self.plan(f) for f in observations.fields if f.is_image}
        if not any(plans.values()):
            shapes = ", ".join(f"{f.name} is {[*f.shape]}" for f in observations.fields)
            raise MisfitError(
                f"policy=cnn needs a convolution, and an image of 2 to 4 axes, but {shapes}. "
                "Use policy=mlp"
            )
        return sum(
            plans[f][-1][1] * plans[f][-1][4] if f in plans else f.size for f in observations.fields
        )

    def size(self, spaces: Spaces) -> Size:
        features = self.features(spaces.observations)
        trunk = self.hidden_layers_size(features, False)
        for field in (f for f in spaces.observations.fields if f.is_image):
            for i, (before, channels, kernel, _, pixels) in enumerate(self.plan(field)):
                one = Size.linear(before * kernel**2, channels, first=i == 0)
                trunk += replace(one * pixels, weights=one.weights)
        return self.with_heads(trunk, self.width(features), spaces)


class Images(nn.Module):
    """From rows of observations to rows of features."""

    def __init__(self, config: CNNConfig, observations: Observations) -> None:
        super().__init__()
        self.observations = observations
        self.towers = nn.ModuleList()
        for field in observations.fields:
            self.towers.append(tower := nn.Sequential())
            for before, channels, kernel, stride, _ in config.plan(field) if field.is_image else []:
                convolution = nn.Conv2d(before, channels, kernel, stride)
                nn.init.orthogonal_(convolution.weight, math.sqrt(2))
                assert convolution.bias is not None
                nn.init.zeros_(convolution.bias)
                tower.extend([convolution, *activation_layers(config.activation)])

    def forward(self, rows: Tensor) -> Tensor:
        features, observations = [], self.observations
        for field, part, tower in zip(
            observations.fields, observations.slices, self.towers, strict=True
        ):
            values = rows[:, part]
            if field.is_image and channels_last(field):
                values = values.reshape(-1, *field.shape).movedim(-1, -3)
            if field.is_image:
                values = values.reshape(-1, *planes(field))
            features.append(tower(values).flatten(1))
        return torch.cat(features, 1)


class CNN(Stack):
    Config = CNNConfig

    def __init__(self, config: CNNConfig, spaces: Spaces) -> None:
        features = config.features(spaces.observations)

        def trunk() -> list[nn.Module]:
            return [Images(config, spaces.observations), *config.hidden_layers(features)]

        super().__init__(config, spaces, trunk, config.width(features))
