"""Trials, and the messages that carry them to and from the workers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from runner.launch.workers import Death
from runner.search.space import Point

State = Literal["running", "finished", "pruned", "failed"]
# The training return at each of `pruning.STAGES`, or None if no episode had ended.
Curve = list[float | None]


@dataclass(frozen=True)
class Thresholds:
    """A trial is pruned if it falls below one of `returns`, or trains past `seconds`."""

    returns: Curve = field(default_factory=list)
    seconds: float | None = None


@dataclass(frozen=True)
class Order:
    """Tells a worker to do one run."""

    tree: dict[str, Any]
    folder: Path
    thresholds: Thresholds
    recipe: str | None


@dataclass(frozen=True)
class Outcome:
    state: State = "running"
    reason: str | None = None
    score: float | None = None
    seconds: float | None = None  # of training
    curve: Curve = field(default_factory=list)


@dataclass(frozen=True)
class Reply:
    outcome: Outcome
    notices: list[str]
    needs_restart: bool = False  # an unexpected error may have broken the worker or its GPU


@dataclass(frozen=True)
class Trial:
    """A trial of the search, or a finalist's run on a fresh seed. Each kind is numbered from 0."""

    number: int
    params: dict[str, Any]
    seed: int
    owner: int  # the launch that runs it
    point: Point | None = None  # None if the params lie outside the sampler's space
    finalist: int | None = None  # the number of the trial that this one repeats
    budget: list[float | None] | None = None  # for a rerun: the search's trials and timeout
    outcome: Outcome = field(default_factory=Outcome)
    wall_seconds: float = 0.0  # including start-up and evaluation
    ended_at: float = 0.0  # by the sweep's clock

    @property
    def state(self) -> State:
        return self.outcome.state

    @property
    def result(self) -> tuple[float, float]:
        """The score and the seconds of a finished trial."""
        assert self.outcome.score is not None and self.outcome.seconds is not None
        return self.outcome.score, self.outcome.seconds

    @property
    def name(self) -> str:
        if self.finalist is None:
            return f"trial {self.number}"
        return f"trial {self.finalist} on seed {self.seed}"

    @property
    def folder(self) -> str:
        """The run's folder, relative to the sweep's."""
        if self.finalist is None:
            return f"trials/{self.number:04d}"
        return f"finalists/{self.finalist:04d}/seed_{self.seed}"


# None says that a new worker is ready.
Event = Reply | Death | None
