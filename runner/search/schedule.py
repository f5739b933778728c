"""Decides what runs next, from the study and the clock alone, so that all launches agree."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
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


class Schedule:
    """Every method but `clock` must be called with the study locked."""

    def __init__(
        self,
        definition: Definition,
        study: Study,
        sampler: Sampler,
        workers: int,
        started: float,
        notice: Callable[[str], None],
    ) -> None:
        self._definition, self._study, self._sampler = definition, study, sampler
        self._settings, self._workers, self._notice = definition.settings, workers, notice
        self._budget = [self._settings.trials, self._settings.timeout]
        spent = max((t.ended_at for t in (*study.trials, *study.reruns)), default=0.0)
        self._origin = started - spent
        self._late = False

    def clock(self) -> float:
        """Returns the sweep's seconds so far, without the time between launches."""
        return time.monotonic() - self._origin

    def is_late(self) -> bool:
        """Whether the remaining time is reserved for the finalists."""
        if (timeout := self._settings.timeout) and not self._late:
            reserved = min(self.final_seconds(), _MAX_RESERVED * timeout)
            self._late = self.clock() + reserved >= timeout
        return self._late

    def is_searching(self) -> bool:
        """Whether new trials may start."""
        return not (
            len(self._study.trials) >= (self._settings.trials or MOST_TRIALS)
            or any(run.budget == self._budget for run in self._study.reruns)
            or self.is_late()
        )

    def is_over(self) -> bool:
        return not (self.is_searching() or self._running() or self._next_rerun())

    def final_seconds(self) -> float:
        seconds = sum(trial.wall_seconds for trial, _ in self._pending_reruns())
        return _MARGIN * seconds / self._workers

    def seconds_left(self) -> float | None:
        """Returns an estimate, or None if there is no basis for one yet."""
        settings, trials = self._settings, self._study.trials
        ended = [trial.wall_seconds for trial in trials if trial.state != "running"]
        limits = [max(0.0, settings.timeout - self.clock())] if settings.timeout else []
        if not self.is_searching():
            limits.append(self.final_seconds())
        elif settings.trials and ended:
            search = (settings.trials - len(ended)) * sum(ended) / len(ended) / self._workers
            limits.append(search + self.final_seconds())
        return min(limits, default=None)

    def take(self) -> Trial | None:
        """Claims the next run in the study for this launch. Returns None if none can start."""
        database = self._study.database
        for trial in self._running():
            if not database.is_alive(trial.owner):
                self._study.update(trial := replace(trial, owner=database.owner))
                return trial
        if self.is_searching():
            new: Trial | None = self._next_trial()
        else:
            new = None if any(t.finalist is None for t in self._running()) else self._next_rerun()
        if new:
            self._study.add(new)
        return new

    def _running(self) -> list[Trial]:
        return [t for t in (*self._study.trials, *self._study.reruns) if t.state == "running"]

    def _seed(self, index: int) -> int:
        return int(self._definition.tree["seed"] * _SEEDS_PER_SWEEP + index) % 2**63

    def _next_trial(self) -> Trial:
        space, number = self._definition.space, len(self._study.trials)
        if number == 0:
            params = self._definition.start
            point = point_of(space, params)
        else:
            point = self._sampler.propose(self._study.trials)
            params = self._coerced({each.key: each.value(point[each.axis]) for each in space})
        return Trial(number, params, self._seed(number), self._study.database.owner, point)

    def _coerced(self, params: dict[str, Any]) -> dict[str, Any]:
        with suppress(InputError):  # the worker will hit the same error, and fail the trial
            tree = check_run(self._definition.tree_for(params), ignore_note).tree
            groups = self._definition.bases[0].options
            coerced = {k: v if k in groups else value_at(tree, k) for k, v in params.items()}
            for key, value in params.items():
                if isinstance(value, float) and isinstance(coerced[key], int):
                    self._notice(f"the floats that are drawn for {key} become integers")
            return coerced
        return params

    def _pending_reruns(self) -> list[tuple[Trial, int]]:
        """Lists the (finalist, round) pairs that have not started, round by round."""
        begun = {(run.finalist, run.seed) for run in self._study.reruns}
        chosen = candidates(self._study.trials, self._settings)
        return [
            (trial, round_)
            for round_ in range(self._settings.seeds)
            for trial in chosen
            if (trial.number, self._seed(MOST_TRIALS + round_)) not in begun
        ]

    def _next_rerun(self) -> Trial | None:
        if not (pending := self._pending_reruns()):
            return None
        (trial, round_), reruns, timeout = pending[0], self._study.reruns, self._settings.timeout
        seed = self._seed(MOST_TRIALS + round_)
        # Start only whole rounds, so that all finalists have the same seeds.
        if timeout and round_ >= _MIN_ROUNDS and all(run.seed != seed for run in reruns):
            cost = sum(each.wall_seconds for each, other in pending if other == round_)
            if self.clock() + cost / self._workers > timeout:
                wanted = self._settings.seeds
                self._notice(f"sweep.timeout leaves the finalists {round_} seeds, not {wanted}")
                return None
        owner = self._study.database.owner
        return Trial(len(reruns), trial.params, seed, owner, None, trial.number, self._budget)
