"""A multilayer perceptron, with one trunk for the policy and the value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

from torch import nn

from runner.envs.batch import Spaces
from runner.policies.policy import Policy, Size
from runner.policies.scaling import Scaling, ScalingConfig
from runner.ranges import Count, Range


@dataclass(frozen=True)
class MLPConfig:
    hidden_size: Count
    num_layers: Annotated[int, Range(0, 1000)]
    scaling: ScalingConfig

    def widths(self, spaces: Spaces) -> list[int]:
        return [spaces.observation_size, *[self.hidden_size] * self.num_layers, spaces.actions + 1]

    def check(self, spaces: Spaces, notice: Callable[[str], None]) -> None:
        self.scaling.check(spaces.observation_size, notice)

    def size(self, spaces: Spaces) -> Size:
        widths = self.widths(spaces)
        products = [inputs * outputs for inputs, outputs in pairwise(widths)]
        return Size(
            weights=sum(products) + sum(widths[1:]),
            activations=sum(widths),
            forward=sum(products),
            backward=sum(products) + sum(products[1:]),  # no gradient by the observations
        )


class MLP(Policy):
    Config = MLPConfig

    def __init__(self, config: MLPConfig, spaces: Spaces) -> None:
        *trunk, head = (nn.Linear(*sizes) for sizes in pairwise(config.widths(spaces)))
        layers = nn.Sequential()
        for linear in trunk:
            nn.init.orthogonal_(linear.weight, math.sqrt(2))
            nn.init.zeros_(linear.bias)
            layers.extend([linear, nn.ReLU(inplace=True)])
        nn.init.orthogonal_(head.weight.data[:-1], 0.01)  # start with even odds
        nn.init.orthogonal_(head.weight.data[-1:], 1)
        nn.init.zeros_(head.bias)
        super().__init__(Scaling(config.scaling, spaces.observation_size), layers.append(head))
