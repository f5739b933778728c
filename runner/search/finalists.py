"""Reruns the best few trials on fresh seeds, since the best of many noisy trials is mostly luck."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.search.objective import front, ranked, reached
from runner.search.settings import Settings
from runner.search.trials import Trial
from runner.training.confidence import interval

_MIN_TIME_RATIO = 1.5  # between one finalist's seconds and the next one's


@dataclass(frozen=True)
class Finalist:
    """A trial's results on fresh seeds, without its run in the search."""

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
        return _spread_by_time(ranked(trials, settings), settings)[: settings.finalists]
    on_front = front(trials)[::-1]
    indices = np.linspace(0, len(on_front) - 1, min(settings.finalists, len(on_front)))
    return [on_front[round(index)] for index in indices]


def _spread_by_time(best: list[Trial], settings: Settings) -> list[Trial]:
    """Puts trials of well-spaced times first: the fastest often reach the target only by luck."""
    spaced: list[Trial] = []
    for trial in best:
        min_seconds = _MIN_TIME_RATIO * spaced[-1].result[1] if spaced else 0
        if reached(trial, settings) and trial.result[1] >= min_seconds:
            spaced.append(trial)
    return spaced + [trial for trial in best if trial not in spaced]


def standings(
    trials: Sequence[Trial], reruns: Sequence[Trial], settings: Settings
) -> list[Finalist]:
    """Ranks the finalists. One that failed on some seed comes after those that never did."""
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
