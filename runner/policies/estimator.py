"""Networks that an algorithm needs beside the policy, such as SAC's critics."""

import torch
from torch import Tensor, nn

from runner.envs.batch import Spaces
from runner.policies.layers import Branches, Chain, orthogonal
from runner.policies.mlp import MLPConfig
from runner.policies.policy import Policy
from runner.policies.scaling import Scaling

Extras = dict[str, Tensor] | None


class Estimator(nn.Module):
    """Runs `layers` on the scaled observations, concatenated with any further inputs."""

    def __init__(self, policy: Policy, layers: nn.Module) -> None:
        super().__init__()
        self.scaling: Scaling = policy.scaling
        self.spaces: Spaces = policy.spaces
        self.layers = layers

    def forward(self, observations: Tensor, *more: Tensor, extras: Extras = None) -> tuple[Tensor]:
        return (self.layers(torch.cat([self.scaling(observations), *more], 1)),)


class Critics(Estimator):
    """The two Q-networks of SAC or TD3. They map observations and actions to `[sample, 2]`."""

    def __init__(self, policy: Policy, shape: MLPConfig, outputs: int = 1, gain: float = 1) -> None:
        inputs = policy.spaces.observations.size + policy.spaces.actions.parts
        width = shape.width(inputs)
        critics = [
            Chain(*shape.hidden_layers(inputs), orthogonal(width, outputs, gain)) for _ in range(2)
        ]
        super().__init__(policy, Branches(*critics))
        self._heads = [critic[-1] for critic in critics]

    def hidden_matrices(self) -> list[Tensor]:
        linears = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        return [layer.weight for layer in linears if layer not in self._heads]


class CategoricalCritics(Critics):
    """Each predicts a distribution over the returns in `support`, whose mean is its Q-value.

    As a policy does, they put their further outputs into `extras`: "logits", `[sample, 2, atom]`.
    """

    support: Tensor

    def __init__(self, policy: Policy, shape: MLPConfig, support: Tensor) -> None:
        super().__init__(policy, shape, len(support), gain=0.1)
        self.register_buffer("support", support, persistent=False)

    def forward(self, observations: Tensor, *more: Tensor, extras: Extras = None) -> tuple[Tensor]:
        logits = torch.unflatten(super().forward(observations, *more)[0], 1, (2, -1))
        if extras is not None:
            extras["logits"] = logits
        return ((logits.softmax(2) * self.support).sum(2),)
