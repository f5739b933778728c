"""The interface between envs and the rest of the runner."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from runner.envs.actions import Actions
from runner.envs.goals import Goals
from runner.envs.observations import Observations, SpaceError
from runner.extension import native

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Rows = NDArray[Any]  # [env, feature] or [env, part], in the space's dtype
Factory = Callable[..., Any]  # a user's function that makes an env
FACTORY = "custom"  # the env.id of an env that comes from a Factory


@dataclass(frozen=True)
class Role:
    """A group of agents with the same spaces. An env has roles only if there are several."""

    name: str
    agents: tuple[str, ...]
    indices: tuple[int, ...]  # of those agents in their world
    spaces: "Spaces"


@dataclass(frozen=True)
class Spaces:
    """With `roles`, an observation is a flag for each role and then each role's observation, and
    an action has each role's parts. Only those of the agent's own role count.
    """

    observations: Observations
    actions: Actions
    roles: tuple[Role, ...] = ()

    @property
    def role_features(self) -> list[slice]:
        sizes = (role.spaces.observations.size for role in self.roles)
        return [slice(*pair) for pair in pairwise(accumulate(sizes, initial=len(self.roles)))]

    def __str__(self) -> str:
        if self.roles:
            return "; ".join(f"for {role.name}, {role.spaces}" for role in self.roles)
        fields = self.observations.fields
        described = ", ".join(f"{f.name} is {f.kind} {[*f.shape]}" for f in fields)
        return f"{described}, and the action has {self.actions}"

    def difference(self, other: "Spaces") -> str | None:
        """Names the first thing that keeps a policy for these spaces from acting in the other."""
        trained, here = self._facts(), other._facts()
        for ours, theirs in zip(self.observations.fields, other.observations.fields, strict=False):
            if ours.with_flags_as_floats() == theirs.with_flags_as_floats():
                here[ours.name] = trained[ours.name]
        for name in trained | here:
            if (then := trained.get(name, "missing")) != (now := here.get(name, "missing")):
                return f"{name} was {then} in training, and is {now} here"
        return None

    def _facts(self) -> dict[str, str]:
        """Leaves out what does not matter to a policy, such as the env's own dtypes."""
        facts, actions = {}, self.actions
        for field in self.observations.fields:
            pairs = zip(field.firsts, field.counts, strict=True)
            values = "".join(f", from {first} to {first + count - 1}" for first, count in pairs)
            facts[field.name] = f"{field.kind} {[*field.shape]}{values}"
        with np.errstate(over="ignore"):
            low, high = np.array([actions.low, actions.high], np.float32).tolist()
        return facts | {
            "the order of the observation": ", ".join(facts),
            "the action": str(actions),
            "the action's range": f"{low} to {high}",
            "the action's start": str([*actions.firsts] if any(actions.firsts) else 0),
            "the action's type": "an integer Box" if any(actions.ordered) else "another space",
        }

    def notes(self) -> Iterator[str]:
        """Yields what a run and `check-env` should say about these spaces."""
        for name in self.observations.left_out:
            yield (
                f"{name} is text, so the policy does not see it. If the task depends on it, "
                "encode it as numbers in a wrapper"
            )
        yield from self.actions.notes()


def require_finite_rewards(rewards: Floats) -> None:
    if not (finite := np.isfinite(rewards)).all():
        raise SpaceError(f"a reward is {rewards[~finite][0]}, but must be finite in float32")


class Envs(Protocol):
    """Envs that step together. Results go into the caller's arrays, whose first axis is the env.

    A world is one copy of the game. In a multi-agent world, each agent counts as an env.
    """

    name: str
    spaces: Spaces
    goals: Goals | None
    count: int
    seed: int
    first_index: int  # with `seed`, it selects the random streams of these envs and their actions
    # Flags the envs whose last step was a dummy, such as an autoreset or a dead agent's step.
    # A dummy step has reward 0, terminates, and is left out of the loss. None if there are none.
    idle: Flags | None
    # Flags the envs whose world goes on although their last step ended. None if `idle` is None.
    unfinished: Flags | None

    def observe(self, observations: Rows) -> None: ...

    def mask(self, legal: Flags) -> None:
        """Writes the action masks. It is called only if the actions are masked."""

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
    ) -> None:
        """Steps every env. An env whose episode ends writes its final observation and resets.

        Actions are in the env's own units. An episode is never both terminated and truncated.
        """

    def take_totals(self) -> dict[str, float]:
        """Returns and zeroes `episodes`, and their summed `return`, `length` and metrics."""

    def count_first_episodes(self, worlds: int) -> Callable[[], dict[str, float]]:
        """Returns a function that gives the totals of the first episodes of the first `worlds`.

        Call this before the first step, and the function after the last.
        """

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Each world takes these values from its next episode on."""

    def state(self) -> dict[str, NDArray[Any]] | None:
        """Returns the live state arrays, to save or to overwrite, or None if there are none."""

    def close(self) -> None: ...


class TurnBasedEnvs(Envs, Protocol):
    """Only one agent of each world acts in a step, but any may get a reward.

    The others' actions are ignored, and their observations and masks may be out of date.
    """

    def to_move(self, agents: NDArray[np.int64]) -> None:
        """Writes the index of the agent that acts next in each world."""

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
        skipped: Flags | None = None,
    ) -> None:
        """The worlds that `skipped` flags stay as they are. Their results must be 0 beforehand."""


class EnvSource(Protocol):
    """An env's config: a frozen dataclass that can make batches of the env."""

    @property
    def label(self) -> str: ...

    @property
    def num_envs(self) -> int: ...

    @property
    def agents(self) -> int:
        """The agents in each world. `num_envs`, `count` and `first_index` count worlds."""

    @property
    def teams(self) -> tuple[int, ...]:
        """Each agent's team, from 0. In a turn-based game, each agent is its own."""

    @property
    def turn_based(self) -> bool:
        """If so, `make` returns `TurnBasedEnvs`."""

    @property
    def solved_at(self) -> float | None: ...

    @property
    def evaluation_envs(self) -> int:
        """The number of worlds that an evaluation steps at once."""

    @property
    def spaces(self) -> Spaces: ...

    @property
    def goals(self) -> Goals | None: ...

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The declared low and high of each observation feature."""

    @property
    def metrics(self) -> tuple[str, ...] | None:
        """The names of the env's own metrics, or None if only playing it can tell."""

    def parameter_type(self, name: str) -> Any:
        """Returns the type hint of a parameter that a curriculum names, or refuses the name."""

    def with_parameters(self, values: Mapping[str, Any]) -> "EnvSource": ...

    def why_not_like(self, other: Any) -> str | None:
        """Says why running envs cannot take the parameters of `other`, if they cannot."""

    def check(self, notice: Callable[[str], None]) -> None:
        """Refuses settings that cannot work, and announces any fallback."""

    def memory(self, count: int) -> int: ...

    def make(self, count: int, seed: int, first_index: int, pool: native.Pool) -> Envs: ...
