"""Plays envs with uniformly random legal actions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runner.envs.actions import Actions
from runner.envs.batch import Envs, Flags, Floats, Rows


@dataclass(frozen=True)
class Step:
    """The output arrays of `Envs.step`, in the order of its arguments."""

    observations: Rows
    rewards: Floats
    terminated: Flags
    truncated: Flags
    final_observations: Rows

    @staticmethod
    def zeros(envs: Envs) -> "Step":
        space = envs.spaces.observations
        observations, final = np.zeros((2, envs.count, space.size), space.dtype)
        terminated, truncated = np.zeros((2, envs.count), np.bool_)
        return Step(observations, np.zeros(envs.count, np.float32), terminated, truncated, final)


def random_actions(space: Actions, legal: Flags, random: np.random.Generator) -> Rows:
    """Samples actions `[env, part]` in the env's units. `legal` is `[env, mask_size]`."""
    columns: list[Rows] = []
    if space.masked:
        scores = np.split(legal + random.random(legal.shape), np.cumsum(space.choices)[:-1], 1)
        columns += [part.argmax(1) for part in scores]
    elif space.choices:
        columns.append(random.integers(space.choices, size=(len(legal), len(space.choices))))
    if space.continuous_parts:
        columns.append(random.uniform(-1, 1, (len(legal), space.continuous_parts)))
    return space.for_env(np.column_stack(columns).astype(space.dtype, copy=False))


def random_play(envs: Envs) -> Iterator[Step]:
    """Yields steps forever. Each step overwrites the same arrays."""
    space, step = envs.spaces.actions, Step.zeros(envs)
    random = np.random.default_rng([envs.seed, envs.first_index])
    legal = np.zeros((envs.count, space.mask_size), np.bool_)
    while True:
        if space.masked:
            envs.mask(legal)
        envs.step(random_actions(space, legal, random), *vars(step).values())
        yield step
