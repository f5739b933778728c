"""A stand-in for any env, with which to check what plays it."""

import numpy as np

from runner.envs.batch import Flags, Floats, Rows, Spaces
from runner.envs.goals import Goals


class NoiseEnvs:
    """Meets `Envs`. All that it gives is random, whatever the actions are."""

    name, first_index = "noise", 0
    goals: Goals | None = None
    idle: Flags | None = None
    unfinished: Flags | None = None

    def __init__(self, spaces: Spaces, count: int, seed: int) -> None:
        self.spaces, self.count, self.seed = spaces, count, seed
        self._random = np.random.default_rng(seed)

    def observe(self, observations: Rows) -> None:
        observations[...] = self._random.uniform(0, 3, observations.shape)

    def mask(self, legal: Flags) -> None:
        legal[...] = self._random.random(legal.shape) < 0.5
        legal[:, np.cumsum(self.spaces.actions.choices) - 1] = True

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
    ) -> None:
        self.observe(observations)
        self.observe(final_observations)
        rewards[...] = self._random.random(self.count)
        terminated[...], truncated[...] = rewards < 0.2, rewards > 0.8

    def take_totals(self) -> dict[str, float]:
        return {"episodes": 0}

    def state(self) -> None:
        return None

    def close(self) -> None:
        pass
