"""The wrapper around every policy network. docs/extending.md says what a network must provide."""

import torch
from torch import Tensor, nn

from runner.envs.actions import Actions
from runner.envs.batch import Spaces
from runner.policies.distributions import (
    ActionSampler,
    ActionValues,
    Deterministic,
    Squashed,
    distribution,
)
from runner.policies.scaling import Scaling


class Policy(nn.Module):
    """Scales observations, and runs any network on them."""

    exploration: Tensor  # the probability of a uniformly random action, in DQN, PQN and TD3
    action_noise: Tensor  # the standard deviation of TD3's exploration noise

    def __init__(self, scaling: Scaling, network: nn.Module, spaces: Spaces) -> None:
        super().__init__()
        self.scaling = scaling
        self.network = network
        self.spaces = spaces
        self.state_size: int = getattr(network, "state_size", 0)
        if spaces.actions.readout.kind in ("values", "deterministic"):
            self.register_buffer("exploration", torch.zeros(()))
        if spaces.actions.readout.kind == "deterministic":
            self.register_buffer("action_noise", torch.zeros(()))

    def forward(
        self,
        observations: Tensor,
        state: Tensor | None = None,
        starts: Tensor | None = None,
        extras: dict[str, Tensor] | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Maps `[sample, feature]` to outputs `[sample, output]`, values and the next state.

        With a `[env, state]` state, the samples are `[time * env]`, and the state is reset before
        each sample that `starts` marks. Without one, each sample starts an episode.
        The network's extra outputs are put into `extras`, each as `[sample, ...]`.
        """
        scaled = self.scaling(observations)
        if state is None:
            state = scaled.new_zeros(len(scaled), self.state_size)
        extras = {} if extras is None else extras
        if not self.state_size:
            outputs, values, *more = self.network(scaled)
            extras.update(*more)
            return outputs, values, state
        if starts is None:
            starts = torch.zeros(len(scaled), dtype=torch.bool, device=scaled.device)
        steps = (-1, len(state))
        outputs, values, state, *more = self.network(
            scaled.unflatten(0, steps), state, starts.view(steps)
        )
        extras.update({name: extra.flatten(0, 1) for name, extra in dict(*more).items()})
        return outputs.flatten(0, 1), values.flatten(0, 1), state

    def choice(self, outputs: Tensor, masks: Tensor | None = None) -> ActionSampler:
        """Returns the action distribution or the Q-values. `masks` is `[sample, choice]`."""
        space = self.spaces.actions
        if space.readout.kind == "values":
            return ActionValues(space, outputs, masks, self.exploration)
        if space.readout.kind == "squashed":
            return Squashed(outputs)
        if space.readout.kind == "deterministic":
            return Deterministic(outputs, self.action_noise, self.exploration)
        return distribution(space, outputs, masks)

    def hidden_matrices(self) -> list[Tensor]:
        return hidden_matrices_of(self.network, self.spaces.actions)


def hidden_matrices_of(network: nn.Module, actions: Actions) -> list[Tensor]:
    """Returns Muon's matrices: the network's own list, or each hidden linear layer's."""
    if callable(own := getattr(network, "hidden_matrices", None)):
        return list(own())
    heads = {1, actions.outputs, actions.outputs + 1}
    if controls := actions.continuous_parts:  # the means may have a head, or share the logits'
        logits = sum(actions.choices)
        heads |= {logits, controls, controls + 1, controls + logits, controls + logits + 1}
    linears = (layer for layer in network.modules() if type(layer) is nn.Linear)
    return list(dict.fromkeys(x.weight for x in linears if x.out_features not in heads))
