"""PPO's config keys, checks and memory estimate. conf/algo/ppo.yaml explains each key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from runner.algos.algorithm import Cost, Task
from runner.algos.on_policy_config import check_minibatch_size, rollout_cost
from runner.optim.optimiser import OptimiserConfig
from runner.optim.schedules import Schedule
from runner.ranges import Count, Fraction, NonNegative, Positive, Range


@dataclass(frozen=True)
class PPOConfig:
    horizon: Count
    minibatch_size: Count
    epochs: Annotated[float, Range(0.001, 1e6)]
    kl_limit: Positive | None
    gamma: Fraction
    gae_lambda: Fraction
    normalise_advantages: bool
    vtrace: bool
    vtrace_rho_clip: Positive
    vtrace_c_clip: Positive
    priority_alpha: Annotated[float, Range(0, 2)]
    priority_beta: Fraction
    reward_clip: Positive | None
    reward_scale: Positive
    normalise_rewards: bool
    clip: Positive
    value_clip: Positive | None
    value_weight: NonNegative
    entropy_weight: NonNegative
    entropy_schedule: Schedule
    learning_rate: NonNegative
    schedule: Schedule
    optimiser: OptimiserConfig

    def check(self, task: Task, notice: Callable[[str], None]) -> None:
        prioritised = self.priority_alpha > 0
        check_minibatch_size(self.minibatch_size, self.horizon, task, notice, prioritised)

    def cost(self, task: Task) -> Cost:
        return rollout_cost(task, self.horizon, self.minibatch_size, self.epochs)
