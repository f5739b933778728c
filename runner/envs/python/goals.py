"""Finds the goals and the reward function of a Gymnasium goal env."""

import weakref
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from runner.envs.batch import Flags, Floats, require_finite_rewards
from runner.envs.goals import Goals
from runner.envs.observations import Observations, SpaceError
from runner.envs.python.adapters import Maker
from runner.envs.python.host import close_env
from runner.envs.python.tracebacks import user_traceback


class _EnvReward:
    """A `RewardFunction` with its own env, since the training envs may be in workers."""

    def __init__(self, name: str, make: Maker, shape: tuple[int, ...]) -> None:
        self._name, self._make, self._shape = name, make, shape

    def __reduce__(self) -> tuple[Any, ...]:
        return _EnvReward, (self._name, self._make, self._shape)

    @cached_property
    def _env(self) -> Any:
        env = self._make(1, 0)
        weakref.finalize(self, close_env, env, self._name)  # the probe has noted any failure
        env.reset(seed=0)
        return env

    def __call__(self, achieved: Floats, desired: Floats) -> tuple[Floats, Flags]:
        with user_traceback(self._name):
            rewards = self._ask("compute_reward", achieved, desired).astype(np.float32)
            require_finite_rewards(rewards)
            if not self._env.has_wrapper_attr("compute_terminated"):
                return rewards, np.zeros(len(rewards), np.bool_)
            return rewards, self._ask("compute_terminated", achieved, desired).astype(np.bool_)

    def _ask(self, method: str, achieved: Floats, desired: Floats) -> Any:
        goals = (rows.reshape(-1, *self._shape) for rows in (achieved, desired))
        answer = np.asarray(self._env.get_wrapper_attr(method)(*goals, [{}] * len(achieved)))
        # Many envs that never terminate answer with one False for the whole batch.
        if answer.size != len(achieved) and (answer.ndim or answer or method == "compute_reward"):
            raise SpaceError(
                f"{method} must take a batch of {len(achieved)} goals, and give a value for each, "
                f"but gave shape {[*answer.shape]}"
            )
        return np.resize(answer, len(achieved))


def goals_of(env: Any, observations: Observations, name: str, make: Maker) -> Goals | None:
    """Follows Gymnasium-Robotics: two keys of a Dict observation, and `compute_reward`."""
    pairs = zip(observations.fields, observations.slices, strict=True)
    found = {field.path: (field, part) for field, part in pairs}
    if (
        not isinstance(env, gymnasium.Env)
        or isinstance(env, gymnasium.vector.VectorEnv)
        or not env.has_wrapper_attr("compute_reward")
        or not {("achieved_goal",), ("desired_goal",)} <= found.keys()
    ):
        return None
    (achieved, here), (desired, there) = found["achieved_goal",], found["desired_goal",]
    if achieved.shape != desired.shape or "one_hot" in (achieved.kind, desired.kind):
        return None
    return Goals(
        achieved.size, here.start, there.start, judge=_EnvReward(name, make, achieved.shape)
    )
