"""Gymnasium envs, stepped one after the other in this process."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from runner.envs.batch import Flags, Floats, Rows, Spaces
from runner.envs.observations import MisfitError
from runner.errors import InputError, RunnerError, TrainingError, unknown
from runner.extension import native
from runner.ranges import Count, Number

if TYPE_CHECKING:
    import gymnasium


@contextmanager
def _blaming(name: str, error: type[RunnerError]) -> Iterator[None]:
    try:
        yield
    except MisfitError as misfit:
        raise error(f"in the env {name}, {misfit}.") from None


def _mask_of(env: "gymnasium.Env[Any, Any]", info: dict[str, Any]) -> Any:
    """By Gymnasium's convention, or else by that of sb3-contrib."""
    if "action_mask" not in info and env.has_wrapper_attr("action_masks"):
        return env.get_wrapper_attr("action_masks")()
    return info.get("action_mask")


@dataclass(frozen=True)
class GymConfig:
    """Meets `EnvSource`."""

    name: str
    id: str
    kwargs: dict[str, Any]
    num_envs: Count
    max_steps: Count | None
    solved_at: Number | None

    @property
    def label(self) -> str:
        return self.id

    @property
    def agents(self) -> int:
        return 1

    @property
    def evaluation_envs(self) -> int:
        return self.num_envs

    def one(self) -> "gymnasium.Env[Any, Any]":
        import gymnasium

        try:
            # Its checker would only warn of what we refuse.
            return gymnasium.make(self.id, self.max_steps, disable_env_checker=True, **self.kwargs)
        except gymnasium.error.UnregisteredEnv:
            listed = "For an env of your own, write env.id=MODULE:ID."
            raise unknown("env.id", self.id, gymnasium.registry, listed) from None
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise InputError(f"cannot make env.id={self.id}: {error}") from None

    @cached_property
    def spaces(self) -> Spaces:
        from runner.envs.gym_spaces import actions_of, observations_of

        with closing(self.one()) as env, _blaming(self.id, InputError):
            observations = observations_of(env.observation_space)
            first, info = env.reset(seed=0)
            observations.write(first, np.empty(observations.size, observations.dtype))
            mask = _mask_of(env, info)
            actions = actions_of(env.action_space, mask is not None)
            if actions.masked:
                actions.write_mask(mask, np.empty(actions.mask_size, np.bool_))
        return Spaces(observations, actions)

    def memory(self, count: int) -> int:
        return 0  # not known

    def make(self, count: int, seed: int, first_index: int, pool: native.Pool) -> "GymEnvs":
        return GymEnvs(self, count, seed, first_index)


class GymEnvs:
    """Meets `Envs`."""

    def __init__(self, config: GymConfig, count: int, seed: int, first_index: int) -> None:
        self.name = config.id
        self.spaces = spaces = config.spaces
        self.count = count
        self.seed = seed
        self.first_index = first_index
        self._envs = [config.one() for _ in range(count)]
        self._rows = np.zeros((count, spaces.observations.size), spaces.observations.dtype)
        self._masks = np.zeros((count, spaces.actions.mask_size), np.bool_)
        self._returns, self._lengths = [0.0] * count, [0] * count
        self._totals: dict[str, float] = {"episodes": 0, "return": 0, "length": 0}
        with _blaming(self.name, TrainingError):
            for i, env in enumerate(self._envs):
                own = np.random.SeedSequence(seed, spawn_key=[first_index + i]).generate_state(1)
                self._see(i, *env.reset(seed=int(own[0])))

    def _see(self, i: int, observation: Any, info: dict[str, Any]) -> None:
        self.spaces.observations.write(observation, self._rows[i])
        if self.spaces.actions.masked:
            self.spaces.actions.write_mask(_mask_of(self._envs[i], info), self._masks[i])

    def observe(self, observations: Rows) -> None:
        observations[...] = self._rows

    def mask(self, legal: Flags) -> None:
        legal[...] = self._masks

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
    ) -> None:
        space = self._envs[0].action_space
        actions = actions.reshape(self.count, *self.spaces.actions.shape).astype(space.dtype)
        with _blaming(self.name, TrainingError):
            for i, env in enumerate(self._envs):
                observation, reward, dead, cut, info = env.step(actions[i])
                rewards[i] = earned = _finite_reward(reward)
                terminated[i], truncated[i] = dead, cut and not dead
                self._returns[i] += earned
                self._lengths[i] += 1
                if dead or cut:
                    self.spaces.observations.write(observation, final_observations[i])
                    self._count_episode(i)
                    observation, info = env.reset()
                self._see(i, observation, info)
        self.observe(observations)

    def _count_episode(self, i: int) -> None:
        self._totals["episodes"] += 1
        self._totals["return"] += self._returns[i]
        self._totals["length"] += self._lengths[i]
        self._returns[i], self._lengths[i] = 0.0, 0

    def take_totals(self) -> dict[str, float]:
        totals, self._totals = self._totals, dict.fromkeys(self._totals, 0)
        return totals

    def close(self) -> None:
        for env in self._envs:
            env.close()


def _finite_reward(reward: Any) -> float:
    values = np.asarray(reward)
    if values.size != 1 or values.dtype.kind not in "biuf" or not math.isfinite(values.item()):
        raise MisfitError(f"the reward is {reward}, but must be one finite number")
    return float(values.item())
