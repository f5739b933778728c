"""Networks and a loss as a user would write them: in plain torch, with no hints for a backend."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from runner.algos.ppo import PPO, PPOConfig, ppo_loss
from runner.envs.batch import Spaces
from runner.policies.distributions import Distribution


def two_hidden_layers(inputs: int, outputs: int, activation: type[nn.Module]) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 64), activation(), nn.Linear(64, 64), activation(), nn.Linear(64, outputs)
    )


class SequentialMLP(nn.Module):
    """The layers of `policy=mlp policy.hidden_size=64`."""

    def __init__(self, config: object, spaces: Spaces) -> None:
        super().__init__()
        outputs = spaces.actions.outputs + 1
        self.layers = two_hidden_layers(spaces.observations.size, outputs, nn.ReLU)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.layers(observations)
        return outputs[:, :-1], outputs[:, -1]


class ActorCritic(nn.Module):
    """An actor and a critic that share no layer."""

    def __init__(self, config: object, spaces: Spaces) -> None:
        super().__init__()
        self.actor = two_hidden_layers(spaces.observations.size, spaces.actions.outputs, nn.Tanh)
        self.critic = two_hidden_layers(spaces.observations.size, 1, nn.Tanh)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(observations), self.critic(observations).squeeze(-1)


class Residual(nn.Module):
    """One pre-norm residual block of two layers, and a LayerNorm before the heads."""

    def __init__(self, config: object, spaces: Spaces) -> None:
        super().__init__()
        width = 128
        self.encoder = nn.Linear(spaces.observations.size, width)
        self.block_norm = nn.LayerNorm(width)
        self.block_in = nn.Linear(width, width)
        self.block_out = nn.Linear(width, width)
        self.final_norm = nn.LayerNorm(width)
        self.actor = nn.Linear(width, spaces.actions.outputs)
        self.critic = nn.Linear(width, 1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        stream = self.encoder(observations)
        change = self.block_out(self.block_in(self.block_norm(stream)).relu())
        features = self.final_norm(stream + change)
        return self.actor(features), self.critic(features).squeeze(-1)


class SmallCNN(nn.Module):
    """Two unpadded 3x3 convolutions of 16 channels, on an image `[height, width, channel]`."""

    def __init__(self, config: object, spaces: Spaces) -> None:
        super().__init__()
        self.image_shape = height, width, channels = spaces.observations.fields[0].shape
        self.trunk = nn.Sequential(
            nn.Conv2d(channels, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Flatten()
        )
        features = 16 * (height - 4) * (width - 4)
        self.actor = nn.Linear(features, spaces.actions.outputs)
        self.critic = nn.Linear(features, 1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(observations.reshape(-1, *self.image_shape).permute(0, 3, 1, 2))
        return self.actor(features), self.critic(features).squeeze(-1)


class LogitPenaltyPPO(PPO):
    """PPO with one more term in its loss, which keeps the logits small."""

    @dataclass(frozen=True)
    class Config(PPOConfig):
        logit_weight: float = 0.01

    config: Config

    def loss(self, choice: Distribution, values: Tensor, **rest: Any) -> dict[str, Tensor]:
        results = ppo_loss(choice, values, **rest)
        penalty = choice.outputs.square().mean()
        loss = results["loss"] + self.config.logit_weight * penalty
        return results | {"loss": loss, "logit_penalty": penalty}
