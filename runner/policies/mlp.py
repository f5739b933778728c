"""A multilayer perceptron."""

from dataclasses import dataclass

from torch import nn

from runner.envs.batch import Spaces
from runner.policies.actor_critic import ActorCritic, ActorCriticConfig
from runner.policies.layers import Residual, orthogonal
from runner.policies.size import Size


@dataclass(frozen=True)
class MLPConfig(ActorCriticConfig):
    def width(self, inputs: int) -> int:
        return self.hidden_size if self.num_layers else inputs

    def hidden_layers(self, inputs: int) -> list[nn.Module]:
        layers: list[nn.Module] = []
        for _ in range(self.num_layers):
            layers += self.hidden_layer(inputs)
            inputs = self.hidden_size
        return layers

    def hidden_layers_size(self, inputs: int, first: bool) -> Size:
        if not self.num_layers:
            return Size()
        later = self.layer_size(self.hidden_size, self.hidden_size) * (self.num_layers - 1)
        return self.layer_size(inputs, self.hidden_size, first=first) + later

    def size(self, spaces: Spaces) -> Size:
        inputs = spaces.observations.size
        return self.with_heads(self.hidden_layers_size(inputs, True), self.width(inputs), spaces)


@dataclass(frozen=True)
class ResidualConfig(MLPConfig):
    """A linear layer, `num_layers - 1` residual blocks and a LayerNorm, as in SimBa (2025)."""

    def hidden_layers(self, inputs: int) -> list[nn.Module]:
        width = self.hidden_size
        blocks = [
            Residual(nn.LayerNorm(width), *self.hidden_layer(width), orthogonal(width, width, 0.5))
            for _ in range(self.num_layers - 1)
        ]
        return [orthogonal(inputs, width, 1), *blocks, nn.LayerNorm(width)]

    def hidden_layers_size(self, inputs: int, first: bool) -> Size:
        width = self.hidden_size
        norm = Size(weights=2 * width, activations=width)
        block = norm + self.layer_size(width, width) + Size.linear(width, width)
        return Size.linear(inputs, width, first=first) + block * (self.num_layers - 1) + norm


class MLP(ActorCritic):
    Config = MLPConfig

    def __init__(self, config: MLPConfig, spaces: Spaces) -> None:
        inputs = spaces.observations.size
        super().__init__(config, spaces, lambda: config.hidden_layers(inputs), config.width(inputs))
