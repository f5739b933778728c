"""What the rest of the runner knows of an env."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from runner.envs.actions import Actions
from runner.envs.goals import Goals
from runner.envs.observations import MisfitError, Observations
from runner.extension import native

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Rows = NDArray[Any]  # [env, feature] or [env, part], in the space's dtype
Factory = Callable[..., Any]  # a user's function that makes an env
FACTORY = "custom"  # the env.id that stands for one


@dataclass(frozen=True)
class Spaces:
    observations: Observations
    actions: Actions

    def __str__(self) -> str:
        seen, done = self.observations, self.actions
        fields = ", ".join(f"{f.name} is {f.kind} {[*f.shape]}" for f in seen.fields)
        action = f"choices {[*done.choices]}" if done.choices else f"{done.parts} continuous parts"
        return f"{fields}, and the action has {action}" + ", masked" * done.masked


def require_finite_rewards(rewards: Floats) -> None:
    if not (finite := np.isfinite(rewards)).all():
        raise MisfitError(f"a reward is {rewards[~finite][0]}, but must be finite in float32")


class Envs(Protocol):
    """Envs that step together. Results go into the caller's arrays, whose first axis is the env.

    In a world with several agents, each agent counts as an env.
    """

    name: str
    spaces: Spaces
    goals: Goals | None
    count: int
    seed: int
    first_index: int  # with the seed, keys the random numbers of these envs and of their actions
    # Envs that sat the last step out, as while one resets or after an agent has died; None where
    # none ever does. Such a step ignores its action, pays 0, terminates, and is not learnt from.
    idle: Flags | None
    # With `idle`: an end in the last step that is not the end of the world's episode.
    unfinished: Flags | None

    def observe(self, observations: Rows) -> None: ...

    def mask(self, legal: Flags) -> None:
        """Called only where the actions are masked."""

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
    ) -> None:
        """An env whose episode ends is reset at once; only its final observation is written.

        Actions are in the env's own units. An episode is never both terminated and truncated.
        """

    def take_totals(self) -> dict[str, float]:
        """Since the last call: `episodes`, and their summed `return`, `length` and statistics."""

    def state(self) -> dict[str, NDArray[Any]] | None:
        """Live arrays: copy out of them to save, and into them to restore. None where it cannot."""

    def close(self) -> None: ...


class EnvSource(Protocol):
    """An env's config: a frozen dataclass that can make any number of it."""

    @property
    def label(self) -> str: ...

    @property
    def num_envs(self) -> int: ...

    @property
    def agents(self) -> int:
        """In each world. `num_envs`, and every count and index given here, is of worlds."""

    @property
    def solved_at(self) -> float | None: ...

    @property
    def evaluation_envs(self) -> int:
        """How many to make at once for an evaluation."""

    @property
    def spaces(self) -> Spaces: ...

    @property
    def goals(self) -> Goals | None: ...

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """What it declares of each feature of an observation: the least value and the most."""

    def check(self, notice: Callable[[str], None]) -> None:
        """Refuses what cannot work, and announces any fallback."""

    def memory(self, count: int) -> int: ...

    def make(self, count: int, seed: int, first_index: int, pool: native.Pool) -> Envs: ...
