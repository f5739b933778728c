"""Decides what runs next, from the study and the clock alone, so that all launches agree."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from runner.config.schema import check_run
from runner.config.trees import value_at
from runner.errors import InputError
from runner.notices import ignore_note
from runner.search.definition import Definition
from runner.search.finalists import candidates
from runner.search.sampling import Sampler
from runner.search.settings import MOST_TRIALS
from runner.search.space import point_of
from runner.search.study import Study
from runner.search.trials import Trial

_SEEDS_PER_SWEEP = 1_000_000
_MIN_ROUNDS = 2  # a confidence interval needs two seeds
_MARGIN = 1.15  # on the time that the finalists are expected to need
_MAX_RESERVED = 0.5  # of the timeout


@dataclass
class Schedule:
    """Every method but `clock` must be called with the study locked."""

    definition: Definition
    study: Study
    sampler: Sampler
    workers: int
    started: float
    notice: Callable[[str], None]

    def __post_init__(self) -> None:
        self.settings = self.definition.settings
        self._budget = [self.settings.trials, self.settings.timeout]
        spent = max((t.ended_at for t in self.study.runs), default=0.0)
        self._origin = self.started - spent
        self._late = False

    def clock(self) -> float:
        """Returns the sweep's seconds so far, without the time between launches."""
        return time.monotonic() - self._origin

    def is_late(self) -> bool:
        """Whether the remaining time is reserved for the finalists."""
        if (timeout := self.settings.timeout) and not self._late:
            reserved = min(self.final_seconds(), _MAX_RESERVED * timeout)
            self._late = self.clock() + reserved >= timeout
        return self._late

    def is_searching(self) -> bool:
        """Whether new trials may start."""
        return not (
            len(self.study.trials) >= (self.settings.trials or MOST_TRIALS)
            or any(run.budget == self._budget for run in self.study.reruns)
            or self.is_late()
        )

    def is_over(self) -> bool:
        return not (self.is_searching() or self._running() or self._next_rerun())

    def final_seconds(self) -> float:
        seconds = sum(trial.wall_seconds for trial, _ in self._pending_reruns())
        return _MARGIN * seconds / self.workers

    def seconds_left(self) -> float | None:
        """Returns an estimate, or None if there is no basis for one yet."""
        settings, trials = self.settings, self.study.trials
        ended = [trial.wall_seconds for trial in trials if trial.state != "running"]
        limits = [max(0.0, settings.timeout - self.clock())] if settings.timeout else []
        if not self.is_searching():
            limits.append(self.final_seconds())
        elif settings.trials and ended:
            search = (settings.trials - len(ended)) * sum(ended) / len(ended) / self.workers
            limits.append(search + self.final_seconds())
        return min(limits, default=None)

    def take(self) -> Trial | None:
        """Claims the next run in the study for this launch. Returns None if none can start."""
        database = self.study.database
        for trial in self._running():
            if not database.is_alive(trial.owner):
                self.study.update(trial := replace(trial, owner=database.owner))
                return trial
        if self.is_searching():
            new: Trial | None = self._next_trial()
        else:
            new = None if any(t.finalist is None for t in self._running()) else self._next_rerun()
        if new:
            self.study.add(new)
        return new

    def _running(self) -> list[Trial]:
        return [t for t in self.study.runs if t.state == "running"]

    def _seed(self, index: int) -> int:
        return int(self.definition.tree["seed"] * _SEEDS_PER_SWEEP + index) % 2**63

    def _next_trial(self) -> Trial:
        space, number = self.definition.space, len(self.study.trials)
        if number == 0:
            params = self.definition.start
            point = point_of(space, params)
        else:
            point = self.sampler.propose(self.study.trials)
            params = self._coerced({each.key: each.value(point[each.axis]) for each in space})
        return Trial(number, params, self._seed(number), self.study.database.owner, point)

    def _coerced(self, params: dict[str, Any]) -> dict[str, Any]:
        with suppress(InputError):  # the worker will hit the same error, and fail the trial
            tree = check_run(self.definition.tree_for(params), ignore_note).tree
            groups = self.definition.bases[0].options
            coerced = {k: v if k in groups else value_at(tree, k) for k, v in params.items()}
            for key, value in params.items():
                if isinstance(value, float) and isinstance(coerced[key], int):
                    self.notice(f"the floats that are drawn for {key} become integers")
            return coerced
        return params

    def _pending_reruns(self) -> list[tuple[Trial, int]]:
        """Lists the (finalist, round) pairs that have not started, round by round."""
        begun = {(run.finalist, run.seed) for run in self.study.reruns}
        chosen = candidates(self.study.trials, self.settings)
        return [
            (trial, round_)
            for round_ in range(self.settings.seeds)
            for trial in chosen
            if (trial.number, self._seed(MOST_TRIALS + round_)) not in begun
        ]

    def _next_rerun(self) -> Trial | None:
        if not (pending := self._pending_reruns()):
            return None
        (trial, round_), reruns, timeout = pending[0], self.study.reruns, self.settings.timeout
        seed = self._seed(MOST_TRIALS + round_)
        # Start only whole rounds, so that all finalists have the same seeds.
        if timeout and round_ >= _MIN_ROUNDS and all(run.seed != seed for run in reruns):
            cost = sum(each.wall_seconds for each, other in pending if other == round_)
            if self.clock() + cost / self.workers > timeout:
                wanted = self.settings.seeds
                self.notice(f"sweep.timeout leaves the finalists {round_} seeds, not {wanted}")
                return None
        owner = self.study.database.owner
        return Trial(len(reruns), trial.params, seed, owner, None, trial.number, self._budget)
