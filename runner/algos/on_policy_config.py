"""The check and the memory estimate that PPO and PQN share."""

from collections.abc import Callable

from runner.algos.algorithm import Cost, Task
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.errors import ConflictError


def check_minibatch_size(
    size: int, horizon: int, task: Task, notice: Callable[[str], None], prioritised: bool = False
) -> None:
    if size > (batch := task.num_envs * horizon):
        raise ConflictError(
            f"algo.minibatch_size={size} is larger than the batch of {batch} "
            f"({task.num_envs} agents from env.num_envs, times algo.horizon={horizon}). "
            f"Set it to {batch} or less, or raise one of those.",
            {"algo.minibatch_size": batch},
        )
    if size % horizon and (task.policy.state or prioritised):
        reason = "a recurrent policy" if task.policy.state else "algo.priority_alpha"
        reason += f" needs whole segments of algo.horizon={horizon}"
        if size < horizon:
            raise ConflictError(
                f"algo.minibatch_size={size} is too small: {reason}. Raise it.",
                {"algo.minibatch_size": horizon},
            )
        notice(f"algo.minibatch_size={size} becomes {size - size % horizon}: {reason}")


def rollout_cost(
    task: Task, horizon: int, minibatch_size: int, epochs: float, passes: int = 1
) -> Cost:
    """`passes` is 2 if the next observations are stored too, and get a forward pass."""
    policy = task.policy
    learning = epochs * (policy.forward + policy.backward)
    return Cost(
        memory=passes * Rollout.memory(horizon, task.num_envs, task.spaces, policy.state)
        + 28 * horizon * task.num_envs  # advantages, returns, and so on
        + Backend.memory(policy, minibatch_size, task.num_envs),
        operations_per_step=round(2 * (passes * policy.forward + learning)),
        gradient_steps_per_step=epochs / minibatch_size,
    )
