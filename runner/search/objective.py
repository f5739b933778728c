"""What makes one trial better than another."""

import math
from collections.abc import Sequence
from typing import Literal

from runner.search.settings import Settings
from runner.search.trials import Trial

DIRECTIONS: dict[str, list[Literal["maximize", "minimize"]]] = {
    "score": ["maximize"],
    "time": ["minimize"],
    "front": ["maximize", "minimize"],
}


def reached(trial: Trial, settings: Settings) -> bool:
    return settings.target is not None and trial.result[0] >= settings.target


def values(trial: Trial, settings: Settings) -> list[float]:
    """Of a finished trial, one for each direction."""
    score, seconds = trial.result
    if settings.objective != "time":
        return [score, seconds][: len(DIRECTIONS[settings.objective])]
    if reached(trial, settings):
        return [seconds]
    # A miss costs more than any trial may take, and less the nearer it came.
    assert settings.target is not None
    gap = settings.target - score
    return [settings.trial_timeout * (1 + gap / (gap + max(abs(settings.target), 1)))]


def ranked(trials: Sequence[Trial], settings: Settings) -> list[Trial]:
    """Those that finished, the best first. Of equal scores, the later has more search behind it."""

    def rank(trial: Trial) -> tuple[float, int]:
        value = values(trial, settings)[0]
        return value if settings.objective == "time" else -value, -trial.number

    return sorted((trial for trial in trials if trial.state == "finished"), key=rank)


def front(trials: Sequence[Trial]) -> list[Trial]:
    """Those that no other beats in both score and seconds, the quickest first."""
    finished = [trial for trial in trials if trial.state == "finished"]
    found, best = [], -math.inf
    for trial in sorted(finished, key=lambda trial: (trial.result[1], -trial.result[0])):
        if trial.result[0] > best:
            found.append(trial)
            best = trial.result[0]
    return found
