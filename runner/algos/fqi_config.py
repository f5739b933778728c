"""FQI's config keys, checks and memory estimate. conf/algo/fqi.yaml explains each key."""

from collections.abc import Callable
from dataclasses import dataclass

from runner.algos.algorithm import Cost, Task
from runner.backends.rollout import Rollout
from runner.errors import ConflictError, InputError
from runner.ranges import Count, Fraction

_MAX_INPUTS = 64  # The fit's memory grows with the fourth power of this.


def _inputs(task: Task) -> int:
    return task.spaces.observations.size + 1 + task.spaces.actions.parts


@dataclass(frozen=True)
class FQIConfig:
    horizon: Count
    gamma: Fraction
    iterations: Count

    def check(self, task: Task, notice: Callable[[str], None]) -> None:
        if task.spaces.actions.choices:
            raise InputError("FQI needs continuous actions, and no discrete ones. Use algo=ppo.")
        if task.spaces.roles:
            raise InputError("FQI cannot train agents with unequal spaces. Use algo=ppo.")
        if (inputs := _inputs(task)) > _MAX_INPUTS:
            raise InputError(
                f"FQI takes at most {_MAX_INPUTS - 1} observed features and actions together, and "
                f"this env has {inputs - 1}. Use algo=ppo or algo=sac."
            )
        if (needed := -(-inputs * (inputs + 1) // task.num_envs)) > self.horizon:
            raise ConflictError(
                f"algo.horizon={self.horizon} gives FQI too few transitions for the weights of its "
                f"Q-function. Set it to at least {needed}, or raise env.num_envs.",
                {"algo.horizon": needed},
            )

    def cost(self, task: Task) -> Cost:
        pairs = _inputs(task) ** 2
        fit = 8 * pairs * (4 * self.horizon * task.num_envs + 4 * pairs)
        return Cost(
            memory=Rollout.memory(self.horizon, task.num_envs, task.spaces, 0) + fit,
            operations_per_step=2 * task.policy.forward,
            gradient_steps_per_step=0,
        )
