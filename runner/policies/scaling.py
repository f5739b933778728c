"""Observation scaling. It is part of the policy, so checkpoints include it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from runner.envs.observations import Observations
from runner.errors import ConflictError
from runner.ranges import Count, NonNegative, Number

# An estimated scaling clips here, because a feature that hardly varied gets a huge scale.
_LIMIT = 10.0


@dataclass(frozen=True)
class ScalingConfig:
    kind: Literal["auto", "none", "fixed", "running"]
    offset: tuple[Number, ...]
    scale: tuple[Number, ...]
    repeats: tuple[Count, ...] | None
    min_deviation: NonNegative = 0.0

    def check(self, features: int, notice: Callable[[str], None]) -> None:
        if self.kind == "fixed":
            self.per_feature("offset", features)
            self.per_feature("scale", features)
        elif (self.offset, self.scale) != ((0,), (1,)):
            notice(f"policy.scaling.kind is {self.kind}, so its offset and scale are not used")
        if self.min_deviation and self.kind != "running":
            notice(f"policy.scaling.kind is {self.kind}, so its min_deviation is not used")

    def per_feature(self, name: Literal["offset", "scale"], features: int) -> list[float]:
        values: tuple[float, ...] = getattr(self, name)
        repeats = (features,) if len(values) == 1 else self.repeats or (1,) * len(values)
        if len(repeats) != len(values) or sum(repeats) != features:
            raise ConflictError(
                f"policy.scaling.{name} has {len(values)} values, which do not cover the env's "
                f"{features} features. Give one value, or one for each feature, or set "
                f"policy.scaling.repeats to {len(values)} counts that add up to {features}.",
                {"policy.scaling": {"kind": "auto", "offset": [0], "scale": [1], "repeats": None}},
            )
        return [value for value, count in zip(values, repeats, strict=True) for _ in range(count)]


def moments(rows: Tensor) -> dict[str, Tensor]:
    mean = rows.mean(0, dtype=torch.float32)
    return {"mean": mean, "variance": (rows - mean).square_().mean(0)}


def merge_moments(
    mean: Tensor, variance: Tensor, count: Tensor, new_mean: Tensor, new_variance: Tensor, more: int
) -> None:
    """Adds `more` samples to the running mean, variance and count (Chan et al., 1979)."""
    share = more / count.add_(more)
    delta = new_mean - mean
    variance.lerp_(new_variance, share).add_(delta.square() * share * (1 - share))
    mean.add_(delta * share)


def standardise(values: Tensor, mean: Tensor, variance: Tensor) -> dict[str, Tensor]:
    return {"standardised": (values - mean) / (variance.sqrt() + 1e-8)}


class Scaling(nn.Module):
    """Computes clip((observations - offset) * scale). Bytes start with a scale of 1 / high."""

    offset: Tensor
    scale: Tensor
    limit: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, config: ScalingConfig, observations: Observations) -> None:
        super().__init__()
        features = observations.size
        self.running = config.kind == "running"
        self.min_variance = config.min_deviation**2
        self.automatic = config.kind == "auto"
        self.limited = self.running or self.automatic
        self.register_buffer("offset", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.register_buffer("limit", torch.tensor(_LIMIT if self.limited else math.inf))
        for field, part in zip(observations.fields, observations.slices, strict=True):
            self.scale[part] = 1 / field.high
        if config.kind == "fixed":
            self.offset.copy_(torch.tensor(config.per_feature("offset", features)))
            self.scale.copy_(torch.tensor(config.per_feature("scale", features)))
        if self.running:
            self.register_buffer("variance", torch.zeros(features))
            self.register_buffer("count", torch.tensor(0))

    def forward(self, observations: Tensor) -> Tensor:
        scaled = (observations - self.offset).mul_(self.scale)
        return scaled.clamp_(-self.limit, self.limit) if self.limited else scaled

    def add_moments(self, mean: Tensor, variance: Tensor, count: int) -> None:
        merge_moments(self.offset, self.variance, self.count, mean, variance, count)
        self.scale.copy_((self.variance.clamp(min=self.min_variance) + 1e-8).rsqrt())
