"""PQN's config keys, checks and memory estimate. conf/algo/pqn.yaml explains each key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from runner.algos.action_kinds import require_discrete
from runner.algos.algorithm import Cost, Task
from runner.algos.on_policy_config import check_minibatch_size, rollout_cost
from runner.envs.actions import Readout
from runner.envs.batch import Spaces
from runner.errors import InputError
from runner.optim.optimiser import OptimiserConfig
from runner.optim.schedules import Schedule
from runner.ranges import Count, Fraction, NonNegative, Positive, Range


@dataclass(frozen=True)
class PQNConfig:
    horizon: Count
    minibatch_size: Count
    epochs: Annotated[float, Range(0.001, 1e6)]
    gamma: Fraction
    q_lambda: Fraction
    reward_clip: Positive | None
    reward_scale: Positive
    normalise_rewards: bool
    exploration_start: Fraction
    exploration_end: Fraction
    exploration_share: Fraction
    learning_rate: NonNegative
    schedule: Schedule
    optimiser: OptimiserConfig

    def readout(self, spaces: Spaces) -> Readout:
        require_discrete("PQN needs", spaces.actions)
        return Readout("values")

    def check(self, task: Task, notice: Callable[[str], None]) -> None:
        if task.policy.state and task.spaces.actions.masked:
            raise InputError(
                "with action masks, PQN computes the next Q-values from single observations, so "
                "the policy cannot be recurrent. Use policy=mlp or policy=cnn, or algo=ppo."
            )
        check_minibatch_size(self.minibatch_size, self.horizon, task, notice)
        if task.layer_norm is False:
            notice(
                "PQN has no target network, and may diverge without LayerNorm. To switch that on, "
                "set policy.layer_norm=true"
            )

    def cost(self, task: Task) -> Cost:
        masked = task.spaces.actions.masked
        return rollout_cost(task, self.horizon, self.minibatch_size, self.epochs, 1 + masked)
