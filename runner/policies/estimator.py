"""Networks that an algorithm needs beside the policy, such as SAC's critics."""

import torch
from torch import Tensor, nn

from runner.envs.batch import Spaces
from runner.policies.layers import Branches, Chain, orthogonal
from runner.policies.mlp import MLPConfig
from runner.policies.policy import Policy
from runner.policies.scaling import Scaling


class Estimator(nn.Module):
    """Runs `layers` on the scaled observations, concatenated with any further inputs."""

    def __init__(self, policy: Policy, layers: nn.Module) -> None:
        super().__init__()
        self.scaling: Scaling = policy.scaling
        self.spaces: Spaces = policy.spaces
        self.layers = layers

    def forward(self, observations: Tensor, *more: Tensor) -> tuple[Tensor]:
        return (self.layers(torch.cat([self.scaling(observations), *more], 1)),)


class Critics(Estimator):
    """SAC's two Q-networks. They map observations and actions to `[sample, 2]`."""

    def __init__(self, policy: Policy, shape: MLPConfig) -> None:
        inputs = policy.spaces.observations.size + policy.spaces.actions.parts
        outputs = shape.width(inputs)
        critics = [Chain(*shape.hidden_layers(inputs), orthogonal(outputs, 1, 1)) for _ in range(2)]
        super().__init__(policy, Branches(*critics))

    def hidden_matrices(self) -> list[Tensor]:
        return [x.weight for x in self.modules() if isinstance(x, nn.Linear) and x.out_features > 1]
