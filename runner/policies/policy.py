"""What the rest of the runner knows of a policy."""

from dataclasses import dataclass

from torch import Tensor, nn

from runner.policies.scaling import Scaling


@dataclass(frozen=True)
class Size:
    """Known before the policy is built, so that one too large for memory is refused."""

    weights: int
    activations: int  # floats for each sample
    forward: int  # multiply-adds for each sample
    backward: int


class Policy(nn.Module):
    """Scales observations, and gives a logit for each action and a value.

    The fused backend reads `layers`; it notices where `forward` computes something else.
    """

    def __init__(self, scaling: Scaling, layers: nn.Sequential) -> None:
        super().__init__()
        self.scaling = scaling
        self.layers = layers

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """`[sample, feature]` to logits `[sample, action]` and values `[sample]`."""
        outputs = self.layers(self.scaling(observations))
        return outputs[:, :-1], outputs[:, -1]

    def hidden_matrices(self) -> list[Tensor]:
        """What Muon may take: every matrix but the output layer's."""
        return [weight for weight in self.layers[:-1].parameters() if weight.dim() == 2]
