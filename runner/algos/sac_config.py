"""SAC's config keys, checks and memory estimate. conf/algo/sac.yaml has the defaults."""

from dataclasses import dataclass
from typing import Annotated, Literal

from runner.algos.algorithm import Cost, Task
from runner.algos.off_policy_config import OffPolicyConfig
from runner.envs.actions import Readout
from runner.envs.batch import Spaces
from runner.errors import InputError
from runner.policies.mlp import MLPConfig
from runner.policies.size import Size
from runner.ranges import Count, Number, Positive, Range


@dataclass(frozen=True)
class SACConfig(OffPolicyConfig):
    critic_hidden_size: Count
    critic_num_layers: Annotated[int, Range(1, 1000)]
    temperature: Positive
    learn_temperature: bool
    target_entropy: Literal["auto"] | Number
    policy_delay: Annotated[int, Range(1, 100)] = 1

    @property
    def critic(self) -> MLPConfig:
        return MLPConfig(self.critic_hidden_size, self.critic_num_layers, "relu", False, 0)

    def readout(self, spaces: Spaces) -> Readout:
        actions = spaces.actions
        if actions.choices and actions.continuous_parts:
            raise InputError(
                "SAC needs continuous actions, and this env's have discrete parts too. "
                "Use algo=ppo."
            )
        if actions.choices:
            raise InputError(
                "SAC needs continuous actions, and this env's are discrete. "
                "Use algo=dqn, algo=rainbow, algo=pqn or algo=ppo."
            )
        if not actions.bounded.all():
            part = actions.bounded.argmin()
            raise InputError(
                f"SAC needs actions with finite bounds, and {actions.low[part]:g} to "
                f"{actions.high[part]:g} counts as unbounded. Bound the env's actions, or use "
                "algo=ppo."
            )
        return Readout("squashed")

    def cost(self, task: Task) -> Cost:
        policy, inputs = task.policy, task.spaces.observations.size + task.spaces.actions.parts
        head = Size.linear(self.critic_hidden_size, 1)
        critics = (self.critic.hidden_layers_size(inputs, True) + head) * 2
        update = 2 * policy.forward + policy.backward + 4 * critics.forward + critics.backward
        return self.cost_of(task, policy + critics, update)
