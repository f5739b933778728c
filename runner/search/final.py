"""The best of many noisy trials is mostly luck, so the best few run again on fresh seeds."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.search.objective import front, ranked, reached
from runner.search.settings import Settings
from runner.search.trials import Trial
from runner.training.confidence import interval

_RUNG = 1.5  # times the seconds of the finalist before


@dataclass(frozen=True)
class Finalist:
    """By its fresh runs alone."""

    number: int
    seeds: list[int]
    scores: list[float]
    seconds: list[float]
    folders: list[str]
    failed: int
    reached: int | None  # how many met the target
    mean: float
    interval: list[float] | None
    mean_seconds: float
    seconds_interval: list[float] | None


def candidates(trials: Sequence[Trial], settings: Settings) -> list[Trial]:
    if settings.objective == "score":
        return ranked(trials, settings)[: settings.finalists]
    if settings.objective == "time":
        return _ladder(ranked(trials, settings), settings)[: settings.finalists]
    along = front(trials)[::-1]
    places = np.linspace(0, len(along) - 1, min(settings.finalists, len(along)))
    return [along[round(place)] for place in places]


def _ladder(best: list[Trial], settings: Settings) -> list[Trial]:
    """The quickest trials all lie where reaching the target takes luck, so slower ones come too."""
    rungs: list[Trial] = []
    for trial in best:
        if reached(trial, settings) and (
            not rungs or trial.result[1] >= _RUNG * rungs[-1].result[1]
        ):
            rungs.append(trial)
    taken = {trial.number for trial in rungs}
    return rungs + [trial for trial in best if trial.number not in taken]


def standings(
    trials: Sequence[Trial], reruns: Sequence[Trial], settings: Settings
) -> list[Finalist]:
    """The winner first. A recipe that fails on some seed comes after those that never do."""
    found = []
    for trial in candidates(trials, settings):
        ended = [run for run in reruns if run.finalist == trial.number and run.state != "running"]
        runs = [run for run in ended if run.state == "finished"]
        scores, seconds = ([run.result[part] for run in runs] for part in (0, 1))
        if runs:
            found.append(
                Finalist(
                    trial.number,
                    [run.seed for run in runs],
                    scores,
                    seconds,
                    [run.folder for run in runs],
                    len(ended) - len(runs),
                    None if settings.target is None else sum(reached(r, settings) for r in runs),
                    statistics.fmean(scores),
                    interval(scores),
                    statistics.fmean(seconds),
                    interval(seconds),
                )
            )

    def rank(each: Finalist) -> tuple[float, ...]:
        runs = len(each.scores) + each.failed
        if settings.objective == "time" and each.reached:
            return -each.reached / runs, each.mean_seconds
        return each.failed / runs, -each.mean, each.mean_seconds

    return sorted(found, key=rank)
