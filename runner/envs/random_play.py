"""A player that takes any legal action."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runner.envs.actions import Actions
from runner.envs.batch import Envs, Flags, Floats, Rows


@dataclass(frozen=True)
class Step:
    """The arrays of `Envs.step`, in its order."""

    observations: Rows
    rewards: Floats
    terminated: Flags
    truncated: Flags
    final_observations: Rows

    @staticmethod
    def zeros(envs: Envs) -> "Step":
        seen = envs.spaces.observations
        observations, final = np.zeros((2, envs.count, seen.size), seen.dtype)
        terminated, truncated = np.zeros((2, envs.count), np.bool_)
        return Step(observations, np.zeros(envs.count, np.float32), terminated, truncated, final)


def random_actions(space: Actions, legal: Flags, random: np.random.Generator) -> Rows:
    """`[env, part]` in the env's units, evenly from `legal`, which is `[env, mask_size]`."""
    shape = (len(legal), space.parts)
    if not space.choices:
        return space.for_env(random.uniform(-1, 1, shape).astype(space.dtype))
    if not space.masked:
        return space.for_env(random.integers(space.choices, size=shape))
    lots = np.split(legal + random.random(legal.shape), np.cumsum(space.choices)[:-1], 1)
    return space.for_env(np.stack([part.argmax(1) for part in lots], 1))


def random_play(envs: Envs) -> Iterator[Step]:
    """Without end. The arrays are the same ones each time."""
    space, step = envs.spaces.actions, Step.zeros(envs)
    random = np.random.default_rng([envs.seed, envs.first_index])
    legal = np.zeros((envs.count, space.mask_size), np.bool_)
    while True:
        if space.masked:
            envs.mask(legal)
        envs.step(random_actions(space, legal, random), *vars(step).values())
        yield step
