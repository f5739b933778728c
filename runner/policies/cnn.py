"""A CNN policy: convolutions on each image field, and an MLP on their outputs and other fields."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from runner.envs.batch import Spaces
from runner.envs.observations import Field, Observations, SpaceError
from runner.policies.actor_critic import ActorCritic
from runner.policies.layers import activation_layers
from runner.policies.mlp import MLPConfig
from runner.policies.size import Size
from runner.ranges import Count

_LARGE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. (2015), for sides from 36
_SMALL = ((16, 3, 1), (32, 3, 2))  # for sides from 5


def channels_last(field: Field) -> bool:
    return len(field.shape) >= 3 and field.shape[-1] <= field.shape[-3]


def image_shape(field: Field) -> tuple[int, ...]:
    """Returns the channels, height and width. Stacked frames count as more channels."""
    height, width = field.shape[-3:-1] if channels_last(field) else field.shape[-2:]
    return field.size // (height * width), height, width


class ConvShape(NamedTuple):
    in_channels: int
    out_channels: int
    kernel: int
    stride: int
    out_pixels: int


@dataclass(frozen=True)
class CNNConfig(MLPConfig):
    convolutions: Literal["auto"] | tuple[tuple[Count, ...], ...]

    def conv_shapes(self, field: Field) -> list[ConvShape]:
        if not field.is_image:
            return []
        in_channels, height, width = image_shape(field)
        default = _LARGE if min(height, width) >= 36 else _SMALL
        shapes = []
        for layer in default if self.convolutions == "auto" else self.convolutions:
            if len(layer) != 3 or layer[1] > min(height, width):
                raise SpaceError(
                    f"{field.name} of shape {[*field.shape]} does not fit policy.convolutions. "
                    "Give a list of [channels,kernel,stride] with smaller kernels, as in [[16,1,1]]"
                )
            channels, kernel, stride = layer
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
            shapes.append(ConvShape(in_channels, channels, kernel, stride, height * width))
            in_channels = channels
        return shapes

    def features(self, observations: Observations) -> int:
        last = {f: convs[-1] for f in observations.fields if (convs := self.conv_shapes(f))}
        if not last:
            shapes = ", ".join(f"{f.name} is {[*f.shape]}" for f in observations.fields)
            raise SpaceError(
                f"policy=cnn needs a convolution, and an image of 2 to 4 axes, but {shapes}. "
                "Use policy=mlp"
            )
        others = sum(f.size for f in observations.fields if f not in last)
        return others + sum(conv.out_channels * conv.out_pixels for conv in last.values())

    def size(self, spaces: Spaces) -> Size:
        features = self.features(spaces.observations)
        trunk = self.hidden_layers_size(features, False)
        for field in spaces.observations.fields:
            for i, conv in enumerate(self.conv_shapes(field)):
                patch = conv.in_channels * conv.kernel**2
                pixel = self.layer_size(patch, conv.out_channels, first=i == 0)
                trunk += replace(pixel * conv.out_pixels, weights=pixel.weights)
        return self.with_heads(trunk, self.width(features), spaces)


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels of each pixel of `[sample, channel, height, width]`."""

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.movedim(1, -1)).movedim(-1, 1)


class ImageEncoder(nn.Module):
    def __init__(self, config: CNNConfig, observations: Observations) -> None:
        super().__init__()
        self.observations = observations
        self.towers = nn.ModuleList()
        for field in observations.fields:
            self.towers.append(tower := nn.Sequential())
            for in_channels, out_channels, kernel, stride, _ in config.conv_shapes(field):
                convolution = nn.Conv2d(in_channels, out_channels, kernel, stride)
                nn.init.orthogonal_(convolution.weight, math.sqrt(2))
                assert convolution.bias is not None
                nn.init.zeros_(convolution.bias)
                norm = [ChannelNorm(out_channels)] if config.layer_norm else []
                tower.extend([convolution, *norm, *activation_layers(config.activation)])

    def forward(self, rows: Tensor) -> Tensor:
        features, space = [], self.observations
        for field, part, tower in zip(space.fields, space.slices, self.towers, strict=True):
            values = rows[:, part]
            if field.is_image and channels_last(field):
                values = values.reshape(-1, *field.shape).movedim(-1, -3)
            if field.is_image:
                values = values.reshape(-1, *image_shape(field))
            features.append(tower(values).flatten(1))
        return torch.cat(features, 1)


class CNN(ActorCritic):
    Config = CNNConfig

    def __init__(self, config: CNNConfig, spaces: Spaces) -> None:
        features = config.features(spaces.observations)

        def trunk() -> list[nn.Module]:
            return [ImageEncoder(config, spaces.observations), *config.hidden_layers(features)]

        super().__init__(config, spaces, trunk, config.width(features))
