"""PPO's config keys, checks and memory estimate. conf/algo/ppo.yaml explains each key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from runner.algos.algorithm import Cost, Task
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.errors import ConflictError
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
        size, horizon = self.minibatch_size, self.horizon
        if size > (batch := task.num_envs * horizon):
            raise ConflictError(
                f"algo.minibatch_size={size} is larger than the batch of {batch} "
                f"({task.num_envs} agents from env.num_envs, times algo.horizon={horizon}). "
                f"Set it to {batch} or less, or raise one of those.",
                {"algo.minibatch_size": batch},
            )
        if size % horizon and (task.policy.state or self.priority_alpha):
            reason = "a recurrent policy" if task.policy.state else "algo.priority_alpha"
            reason += f" needs whole segments of algo.horizon={horizon}"
            if size < horizon:
                raise ConflictError(
                    f"algo.minibatch_size={size} is too small: {reason}. Raise it.",
                    {"algo.minibatch_size": horizon},
                )
            notice(f"algo.minibatch_size={size} becomes {size - size % horizon}: {reason}")

    def cost(self, task: Task) -> Cost:
        policy = task.policy
        learning = self.epochs * (policy.forward + policy.backward)
        return Cost(
            memory=Rollout.memory(self.horizon, task.num_envs, task.spaces, policy.state)
            + 28 * self.horizon * task.num_envs  # advantages, returns, and so on
            + Backend.memory(policy, self.minibatch_size, task.num_envs),
            operations_per_step=round(2 * (policy.forward + learning)),
        )
