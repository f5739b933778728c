"""TD3's config keys, checks and memory estimate. conf/algo/td3.yaml has the defaults."""

from dataclasses import dataclass
from typing import Annotated

from runner.algos.action_kinds import require_bounded
from runner.algos.algorithm import Cost, Task
from runner.algos.off_policy_config import OffPolicyConfig
from runner.envs.actions import Readout
from runner.envs.batch import Spaces
from runner.policies.mlp import MLPConfig
from runner.ranges import Count, NonNegative, Range


@dataclass(frozen=True)
class TD3Config(OffPolicyConfig):
    critic_hidden_size: Count
    critic_num_layers: Annotated[int, Range(1, 1000)]
    policy_delay: Annotated[int, Range(1, 100)]
    exploration_noise: NonNegative
    target_noise: NonNegative
    target_noise_clip: NonNegative

    @property
    def critic(self) -> MLPConfig:
        return MLPConfig(self.critic_hidden_size, self.critic_num_layers, "relu", False, 0)

    def readout(self, spaces: Spaces) -> Readout:
        require_bounded("TD3 needs", spaces.actions)
        return Readout("deterministic")

    def cost(self, task: Task) -> Cost:
        return self.cost_with_critics(task, self.critic, self.policy_delay)
