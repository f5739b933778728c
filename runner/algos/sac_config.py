"""SAC's config keys, checks and memory estimate. conf/algo/sac.yaml has the defaults."""

from dataclasses import dataclass
from typing import Annotated, Literal

from runner.algos.action_kinds import require_bounded
from runner.algos.algorithm import Cost, Task
from runner.algos.off_policy_config import OffPolicyConfig
from runner.envs.actions import Readout
from runner.envs.batch import Spaces
from runner.policies.mlp import MLPConfig, ResidualConfig
from runner.ranges import Count, Number, Positive, Range


@dataclass(frozen=True)
class SACConfig(OffPolicyConfig):
    critic_hidden_size: Count
    critic_num_layers: Annotated[int, Range(1, 1000)]
    temperature: Positive
    learn_temperature: bool
    target_entropy: Literal["auto"] | Number
    policy_delay: Annotated[int, Range(1, 100)] = 1
    critic_kind: Literal["plain", "layer_norm", "residual"] = "plain"
    atoms: Annotated[int, Range(1, 256)] = 1
    value_limit: Positive = 5.0
    normalise_rewards: bool = False
    entropy_per_dimension: Number = -1.0

    @property
    def critic(self) -> MLPConfig:
        shape = ResidualConfig if self.critic_kind == "residual" else MLPConfig
        width, depth = self.critic_hidden_size, self.critic_num_layers
        return shape(width, depth, "relu", False, 0, layer_norm=self.critic_kind == "layer_norm")

    def entropy_target(self, dimensions: int) -> float:
        given = self.target_entropy
        return self.entropy_per_dimension * dimensions if given == "auto" else given

    def readout(self, spaces: Spaces) -> Readout:
        require_bounded("SAC needs", spaces.actions)
        return Readout("squashed")

    def cost(self, task: Task) -> Cost:
        return self.cost_with_critics(task, self.critic, self.policy_delay, self.atoms)
