"""Networks as a user would write them."""

import torch

from tests.storage.folders import SMALL


def with_network(name):
    """Returns the overrides of a small run that trains the class of this name."""
    return f"policy._target_={__name__}.{name}", *(w for w in SMALL if "policy." not in w)


class Dropout(torch.nn.Module):
    def __init__(self, config, spaces):
        super().__init__()
        self.linear = torch.nn.Linear(spaces.observations.size, spaces.actions.outputs + 1)

    def forward(self, observations):
        outputs = self.linear(torch.nn.functional.dropout(observations, 0.5, self.training))
        return outputs[:, :-1], outputs[:, -1]


class KeepsOutputs(Dropout):
    def forward(self, observations):
        self.outputs = self.linear(observations)
        self.nested = {"distributions": [torch.distributions.Normal(self.outputs, 1.0)]}
        return self.outputs[:, :-1], self.outputs[:, -1]


class KeepsAWeight(Dropout):
    """Like torch's old `weight_norm`, it holds a computed weight from the start."""

    def __init__(self, config, spaces):
        super().__init__(config, spaces)
        self.doubled = 2 * self.linear.weight
