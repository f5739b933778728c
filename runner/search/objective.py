"""The objectives of a sweep, which rank its trials."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeVar

from runner.search.settings import Settings
from runner.search.trials import Trial

Item = TypeVar("Item")

DIRECTIONS: dict[str, list[Literal["maximize", "minimize"]]] = {
    "score": ["maximize"],
    "time": ["minimize"],
    "front": ["maximize", "minimize"],
}


def describe(objective: str, target: float | None) -> str:
    if objective == "time":
        return f"the least time to a score of {target or 0:g}"
    return "the best score" if objective == "score" else "the front of score against time"


def reached(trial: Trial, settings: Settings) -> bool:
    return settings.target is not None and trial.result[0] >= settings.target


def values(trial: Trial, settings: Settings) -> list[float]:
    """Returns a finished trial's objective values, one for each direction."""
    score, seconds = trial.result
    if settings.objective != "time":
        return [score, seconds][: len(DIRECTIONS[settings.objective])]
    if reached(trial, settings):
        return [seconds]
    # A trial that misses the target counts as slower than the timeout, by more for a larger gap.
    assert settings.target is not None
    gap = settings.target - score
    return [settings.trial_timeout * (1 + gap / (gap + max(abs(settings.target), 1)))]


def ranked(trials: Sequence[Trial], settings: Settings) -> list[Trial]:
    """Returns the finished trials, best first. Of equal ones, the later trial wins."""

    def rank(trial: Trial) -> tuple[float, int]:
        value = values(trial, settings)[0]
        return value if settings.objective == "time" else -value, -trial.number

    return sorted((trial for trial in trials if trial.state == "finished"), key=rank)


def pareto_front(items: Iterable[Item], key: Callable[[Item], tuple[float, float]]) -> list[Item]:
    """Returns the items that no other beats in both parts of `key`: lower cost and higher score."""
    kept: list[Item] = []
    for item in sorted(items, key=lambda item: (key(item)[0], -key(item)[1])):
        if not kept or key(item)[1] > key(kept[-1])[1]:
            kept.append(item)
    return kept


def front(trials: Sequence[Trial]) -> list[Trial]:
    finished = (trial for trial in trials if trial.state == "finished")
    return pareto_front(finished, lambda trial: trial.result[::-1])
