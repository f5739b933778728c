"""Proposes the next trial with one of Optuna's samplers.

The sampler has its own in-memory study, in which a failed or pruned trial counts as the worst so
far. Otherwise the sampler would keep coming back to its values.
"""

import math
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
import optuna
from optuna.trial import TrialState

from runner.errors import InputError
from runner.search.objective import DIRECTIONS, values
from runner.search.settings import Settings
from runner.search.space import Dimension, Point
from runner.search.trials import Trial

_SAMPLERS = {"tpe": "TPESampler", "gp": "GPSampler", "random": "RandomSampler"}


class Sampler:
    def __init__(self, space: Sequence[Dimension], settings: Settings, seed: int) -> None:
        if settings.sampler == "gp" and not find_spec("scipy"):
            raise InputError('sweep.sampler=gp needs SciPy. In the checkout: pip install ".[gp]".')
        self._axes = {each.axis: each.for_optuna() for each in space}
        self._settings, self._seed = settings, seed
        self._reset_study([])

    def propose(self, trials: Sequence[Trial]) -> Point:
        """Proposes the trial after `trials`. The same trials and seed give the same point."""
        self._update_study(trials)
        seed = np.random.SeedSequence([self._seed, len(trials)]).generate_state(1)[0]
        sampler = getattr(optuna.samplers, _SAMPLERS[self._settings.sampler])
        self._study.sampler = sampler(seed=int(seed))
        asked = self._study.ask(self._axes)
        self._open.add(asked.number)
        self._known += 1
        return asked.params

    def _reset_study(self, worst: list[float]) -> None:
        self._study = optuna.create_study(directions=DIRECTIONS[self._settings.objective])
        self._worst, self._known, self._open = worst, 0, set[int]()

    def _update_study(self, trials: Sequence[Trial]) -> None:
        results = {t.number: self._scaled(t) for t in trials if t.state == "finished"}
        directions = DIRECTIONS[self._settings.objective]
        columns = zip(*results.values(), strict=True)
        worst = [
            min(column) if direction == "maximize" else max(column)
            for direction, column in zip(directions, columns, strict=False)
        ]
        if worst != self._worst:
            self._reset_study(worst)
        for trial in trials[self._known :]:
            self._study.add_trial(
                optuna.trial.create_trial(
                    state=TrialState.RUNNING if trial.point else TrialState.FAIL,
                    params=trial.point or {},
                    distributions=self._axes if trial.point else {},
                )
            )
            if trial.point:
                self._open.add(trial.number)
        self._known = len(trials)
        for number in sorted(self._open):
            if trials[number].state != "running" and worst:
                self._study.tell(number, results.get(number, worst))
                self._open.remove(number)

    def _scaled(self, trial: Trial) -> list[float]:
        """Takes the log of seconds, or a Gaussian process would fit only the slowest trials."""
        directions = DIRECTIONS[self._settings.objective]
        return [
            math.log(value) if direction == "minimize" else value
            for direction, value in zip(directions, values(trial, self._settings), strict=True)
        ]
