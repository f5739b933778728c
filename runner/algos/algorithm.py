"""What the training loop knows of an algorithm."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from runner.envs.batch import Spaces
from runner.envs.goals import Goals
from runner.policies.size import Size


@dataclass(frozen=True)
class Task:
    """What an algorithm's config is held against, before anything is built."""

    num_envs: int  # with each agent of a world as one
    spaces: Spaces
    policy: Size
    goals: Goals | None = None
    ranks: int = 1
    total_steps: int = 10**15


@dataclass(frozen=True)
class Cost:
    """Known before anything is built."""

    memory: int  # bytes
    operations_per_step: int  # the policy's own floating-point operations, to act and to learn


class Algorithm(Protocol):
    """Built as `cls(config, policy, envs, backend)`.

    Its `Config` may have `check(task, notice)`, which refuses what cannot work; `cost(task)`; and
    `readout(spaces)`, where the policy's outputs are not an action distribution's.

    It may have `restart_episodes()`, which is called where a resume could not restore the envs, to
    forget the episodes that were under way.
    """

    steps_per_update: int  # of its own envs

    def update(self, index: int, progress: float) -> None:
        """Collects and learns once. `index` counts updates; `progress` goes from 0 toward 1."""

    def diagnostics(self) -> dict[str, float]:
        """Latest values, beside those that the backend takes from the loss and the optimiser."""

    def state(self) -> dict[str, Tensor]:
        """Its live tensors, apart from the policy's: all that one update leaves to the next.

        A resume copies saved values into them. Their shapes are the same on every rank.
        """


def joined(**parts: dict[str, Tensor]) -> dict[str, Tensor]:
    """The states of several parts, as one."""
    return {f"{part}.{name}": t for part, state in parts.items() for name, t in state.items()}
