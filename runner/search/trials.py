"""What passes between a sweep, its workers and its study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from runner.search.space import Point

State = Literal["running", "finished", "pruned", "failed"]
# The training return at each of pruning's stages; None where no episode had ended.
Curve = list[float | None]


@dataclass(frozen=True)
class Bars:
    """A trial is pruned where it falls below one of the returns, or lasts longer."""

    returns: Curve = field(default_factory=list)
    seconds: float | None = None


@dataclass(frozen=True)
class Order:
    """One run for a worker."""

    tree: dict[str, Any]
    folder: Path
    bars: Bars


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
    spoilt: bool = False  # an unforeseen error may have left the worker, or its GPU, unfit


@dataclass(frozen=True)
class Trial:
    """One of the search's, or a finalist's run on a fresh seed. The two are numbered apart."""

    number: int
    params: dict[str, Any]
    seed: int
    owner: int  # the launch that runs it
    point: Point | None = None  # None where the sampler's space does not hold it
    finalist: int | None = None  # the number of the trial that this one repeats
    budget: list[float | None] | None = None  # the search's, which had been used up before it
    outcome: Outcome = field(default_factory=Outcome)
    wall_seconds: float = 0.0  # with building and evaluation
    ended_at: float = 0.0  # by the sweep's clock

    @property
    def state(self) -> State:
        return self.outcome.state

    @property
    def result(self) -> tuple[float, float]:
        """The score and the seconds of one that has finished."""
        assert self.outcome.score is not None and self.outcome.seconds is not None
        return self.outcome.score, self.outcome.seconds

    @property
    def name(self) -> str:
        if self.finalist is None:
            return f"trial {self.number}"
        return f"trial {self.finalist} on seed {self.seed}"

    @property
    def folder(self) -> str:
        """Within the sweep's."""
        if self.finalist is None:
            return f"trials/{self.number:04d}"
        return f"finalists/{self.finalist:04d}/seed_{self.seed}"
