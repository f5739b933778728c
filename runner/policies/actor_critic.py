"""The base of the built-in networks: a trunk with a policy head and a value head."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

import torch
from torch import Tensor, nn

from runner.envs.actions import Actions
from runner.envs.batch import Spaces
from runner.policies.layers import (
    Activation,
    Branches,
    Chain,
    Constants,
    StateParts,
    activation_layers,
    orthogonal,
)
from runner.policies.size import Size
from runner.ranges import Count, Range


def _num_log_stds(actions: Actions) -> int:
    """PPO's Gaussian has log standard deviations that do not depend on the observation."""
    return actions.continuous_parts if actions.readout.kind == "odds" else 0


@dataclass(frozen=True)
class ActorCriticConfig:
    hidden_size: Count
    num_layers: Annotated[int, Range(0, 1000)]
    activation: Activation
    separate_critic: bool
    initial_log_deviation: Annotated[float, Range(-20, 5)]
    layer_norm: bool = field(default=False, kw_only=True)

    def hidden_layer(self, inputs: int) -> list[nn.Module]:
        linear = orthogonal(inputs, self.hidden_size, math.sqrt(2))
        norm = [nn.LayerNorm(self.hidden_size)] if self.layer_norm else []
        return [linear, *norm, *activation_layers(self.activation)]

    def layer_size(self, inputs: int, outputs: int, first: bool = False) -> Size:
        """The size of a hidden layer, with its LayerNorm."""
        norm = Size(weights=2 * outputs, activations=outputs) * self.layer_norm
        return Size.linear(inputs, outputs, first=first) + norm

    def with_heads(self, trunk: Size, width: int, spaces: Spaces) -> Size:
        actions = spaces.actions
        num_log_stds = _num_log_stds(actions)
        heads = Size.linear(width, actions.outputs - num_log_stds + 1, first=not trunk.weights)
        others = Size(weights=num_log_stds, activations=spaces.observations.size)
        return trunk * (2 if self.separate_critic else 1) + heads + others


class ActorCritic(nn.Module):
    def __init__(
        self,
        config: ActorCriticConfig,
        spaces: Spaces,
        trunk: Callable[[], list[nn.Module]],
        width: int,
    ) -> None:
        """`trunk` makes the layers from the observation to `width` features."""
        super().__init__()
        actions = spaces.actions
        num_log_stds = _num_log_stds(actions)
        count = actions.outputs - num_log_stds
        log_stds = [Constants(num_log_stds, config.initial_log_deviation)] if num_log_stds else []
        # The policy head's small gain makes the first policy nearly uniform.
        actor, critic = orthogonal(width, count, 0.01), orthogonal(width, 1, 1)
        if config.separate_critic:
            heads = [actor, critic]
            self.layers = Chain(Branches(*log_stds, *(Chain(*trunk(), head) for head in heads)))
        else:
            heads = [both := orthogonal(width, count + 1, 1)]
            both.weight.data = torch.cat([actor.weight.data, critic.weight.data])
            self.layers = Chain(*trunk(), Branches(*log_stds, both) if log_stds else both)
        if actions.readout.kind == "squashed":
            heads[0].bias.data[: actions.parts] = config.initial_log_deviation
        self.state_size = self.layers.state_size
        self._heads = heads

    def forward(
        self, observations: Tensor, state: Tensor | None = None, starts: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        recurrent = None if state is None or starts is None else StateParts(state, starts)
        outputs = self.layers(observations, recurrent)
        new_state = [torch.cat(recurrent.next_parts, 1)] if recurrent else []
        return outputs[..., :-1], outputs[..., -1], *new_state

    def hidden_matrices(self) -> list[Tensor]:
        linears = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        return [layer.weight for layer in linears if layer not in self._heads]
