"""The interface between the training loop and an algorithm."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from runner.envs.batch import Spaces
from runner.envs.goals import Goals
from runner.policies.size import Size


@dataclass(frozen=True)
class Task:
    """The facts that an algorithm's config is checked against, before anything is built."""

    num_envs: int  # each agent of a multi-agent env counts as one
    spaces: Spaces
    policy: Size
    goals: Goals | None = None
    ranks: int = 1
    total_steps: int = 10**15
    layer_norm: bool | None = None  # policy.layer_norm, if the policy has that key


@dataclass(frozen=True)
class Cost:
    memory: int  # bytes
    operations_per_step: int  # the networks' FLOPs for each env step, to act and to learn
    gradient_steps_per_step: float = 1 / 256  # for each env step


class Algorithm(Protocol):
    """An algorithm is built as `cls(config, policy, envs, backend)`. These methods are optional:

    Config.check(task, notice)  refuses settings that cannot work
    Config.cost(task)           returns a `Cost`
    Config.readout(spaces)      says how the policy's outputs are read, such as Q-values
    restart_episodes()          forgets the running episodes if a resume cannot restore the envs
    """

    steps_per_update: int  # env steps on this rank

    def update(self, index: int, progress: float) -> None:
        """Collects and learns once. `index` counts updates; `progress` goes from 0 toward 1."""

    def diagnostics(self) -> dict[str, float]:
        """Returns metrics to log. The loss's scalar results are logged without this."""

    def state(self) -> dict[str, Tensor]:
        """Returns every tensor that must survive between updates, except the policy's.

        A resume copies saved values into them. Their shapes are the same on every rank.
        """


def joined(**parts: dict[str, Tensor]) -> dict[str, Tensor]:
    """Merges state dicts, and prefixes each key with its part's name."""
    return {f"{part}.{name}": t for part, state in parts.items() for name, t in state.items()}
