"""Proposes the next trial, by one of Optuna's samplers.

The sampler has a study of its own, in memory. There a trial that failed or was pruned counts as
the worst so far: a sampler that never heard of it would keep coming back to its values.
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
        self._forget([])

    def propose(self, trials: Sequence[Trial]) -> Point:
        """For the trial that follows these. The same trials and seed give the same point."""
        self._learn(trials)
        seed = np.random.SeedSequence([self._seed, len(trials)]).generate_state(1)[0]
        self._study.sampler = getattr(optuna.samplers, _SAMPLERS[self._settings.sampler])(
            seed=int(seed)
        )
        asked = self._study.ask(self._axes)
        self._open.add(asked.number)
        self._known += 1
        return asked.params

    def _forget(self, worst: list[float]) -> None:
        self._study = optuna.create_study(directions=DIRECTIONS[self._settings.objective])
        self._worst, self._known, self._open = worst, 0, set[int]()

    def _learn(self, trials: Sequence[Trial]) -> None:
        told = {t.number: self._scaled(t) for t in trials if t.state == "finished"}
        ends = [min if way == "maximize" else max for way in DIRECTIONS[self._settings.objective]]
        columns = zip(*told.values(), strict=True)
        if (worst := [end(c) for end, c in zip(ends, columns, strict=False)]) != self._worst:
            self._forget(worst)
        for trial in trials[self._known :]:
            self._study.add_trial(
                optuna.trial.create_trial(
                    state=TrialState.RUNNING if trial.point else TrialState.FAIL,
                    params=trial.point or {},
                    distributions=self._axes if trial.point else {},
                )
            )
            self._open |= {trial.number} if trial.point else set()
        self._known = len(trials)
        for number in sorted(self._open):
            if trials[number].state != "running" and worst:
                self._study.tell(number, told.get(number, worst))
                self._open.remove(number)

    def _scaled(self, trial: Trial) -> list[float]:
        """Seconds by their logarithm, or a Gaussian process would see only the slowest trials."""
        ways = DIRECTIONS[self._settings.objective]
        return [
            math.log(value) if way == "minimize" else value
            for way, value in zip(ways, values(trial, self._settings), strict=True)
        ]
