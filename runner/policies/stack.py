"""A network as a tree of layers: a trunk, and heads on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from runner.envs.actions import Actions
from runner.envs.batch import Spaces
from runner.policies.layers import Activation, Branches, Chain, Constants, Memory, orthogonal
from runner.policies.size import Size
from runner.ranges import Count, Range


def _constants(actions: Actions) -> int:
    """How many of the outputs are the same for any observation: a plain Gaussian's deviations."""
    return 0 if actions.choices or actions.readout.kind != "odds" else actions.parts


@dataclass(frozen=True)
class StackConfig:
    hidden_size: Count
    num_layers: Annotated[int, Range(0, 1000)]
    activation: Activation
    separate_critic: bool
    initial_log_deviation: Annotated[float, Range(-20, 5)]

    def with_heads(self, trunk: Size, width: int, spaces: Spaces) -> Size:
        actions = spaces.actions
        constants = _constants(actions)
        heads = Size.linear(width, actions.outputs - constants + 1, first=not trunk.weights)
        others = Size(weights=constants, activations=spaces.observations.size)
        return trunk * (2 if self.separate_critic else 1) + heads + others


class Stack(nn.Module):
    def __init__(
        self, config: StackConfig, spaces: Spaces, trunk: Callable[[], list[nn.Module]], width: int
    ) -> None:
        """`trunk` makes the layers from the observation to `width` features."""
        super().__init__()
        actions = spaces.actions
        constants = _constants(actions)
        count = actions.outputs - constants
        spread = [Constants(constants, config.initial_log_deviation)] if constants else []
        # Small weights for the actions: start with even odds.
        actor, critic = orthogonal(width, count, 0.01), orthogonal(width, 1, 1)
        if config.separate_critic:
            heads = [actor, critic]
            self.layers = Chain(Branches(*spread, *(Chain(*trunk(), head) for head in heads)))
        else:
            heads = [both := orthogonal(width, count + 1, 1)]
            both.weight.data = torch.cat([actor.weight.data, critic.weight.data])
            self.layers = Chain(*trunk(), Branches(*spread, both) if spread else both)
        if actions.readout.kind == "squashed":
            heads[0].bias.data[: actions.parts] = config.initial_log_deviation
        self.state_size = self.layers.state_size
        self._heads = heads

    def forward(
        self, observations: Tensor, state: Tensor | None = None, starts: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        memory = None if state is None or starts is None else Memory(state, starts)
        outputs = self.layers(observations, memory)
        new_state = [torch.cat(memory.kept, 1)] if memory else []
        return outputs[..., :-1], outputs[..., -1], *new_state

    def hidden_matrices(self) -> list[Tensor]:
        """What Muon may take: every matrix but the heads'."""
        linears = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        return [layer.weight for layer in linears if layer not in self._heads]
