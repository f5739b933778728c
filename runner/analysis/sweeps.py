"""A sweep's sweep.json, and what follows from its trials."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from runner.analysis import statistics
from runner.errors import InputError
from runner.storage.reading import SEARCH, is_number
from runner.storage.run_folder import require_readable_version

FEWEST_FOR_IMPORTANCE = 10
_WHOLE = ("integer", "power_of_two")
_FEW = 10


@dataclass(frozen=True)
class Axis:
    distribution: str
    low: float | None = None
    high: float | None = None
    choices: list[Any] | None = None

    def position(self, value: Any) -> float | None:
        """Where the value lies on the scale that the search draws on, if it does."""
        if self.choices is not None:
            return self.choices.index(value) if value in self.choices else None
        if not is_number(value):
            return None
        if self.distribution in ("log", "power_of_two"):
            return math.log(value) if value > 0 else None
        if self.distribution == "logit":
            return math.log(value / (1 - value)) if 0 < value < 1 else None
        return float(value)


@dataclass(frozen=True)
class Trial:
    number: int
    state: str
    params: dict[str, Any]
    reason: str | None = None
    score: FiniteFloat | None = None
    seconds: FiniteFloat | None = None
    value: FiniteFloat | None = None
    folder: str | None = None


@dataclass(frozen=True)
class Finalist:
    number: int
    scores: list[FiniteFloat | None]
    seconds: list[FiniteFloat | None]
    mean: FiniteFloat | None
    interval: tuple[FiniteFloat, FiniteFloat] | None


@dataclass(frozen=True)
class Sweep:
    name: str
    status: str
    objective: Literal["score", "time", "front"]
    target: FiniteFloat | None
    space: dict[str, Axis]
    trials: list[Trial]
    finalists: list[Finalist]
    best: int | None

    def merit(self, trial: Trial) -> float | None:
        """What the search went by, with more being better. Only a finished trial has any."""
        if trial.state != "finished" or trial.score is None:
            return None
        if self.objective == "time":
            return None if trial.value is None else -trial.value
        return trial.score

    def time_to_target(self, trial: Trial) -> float | None:
        """The value of a trial that missed is a penalty, and no time."""
        if self.objective != "time" or self.target is None or trial.score is None:
            return None
        return trial.value if trial.state == "finished" and trial.score >= self.target else None

    def ranked(self) -> list[Trial]:
        """The trials with a merit, best first."""
        judged = [trial for trial in self.trials if self.merit(trial) is not None]
        return sorted(judged, key=lambda trial: -(self.merit(trial) or 0))

    def front(self) -> list[Trial]:
        timed = [t for t in self.ranked() if t.score is not None and t.seconds is not None]
        kept = statistics.front([t.seconds or 0 for t in timed], [t.score or 0 for t in timed])
        return [timed[index] for index in kept]


@dataclass(frozen=True)
class _Version:
    format_version: int


def read_sweep(folder: Path) -> Sweep:
    path = folder / SEARCH
    try:
        content = path.read_bytes()
        require_readable_version(path, TypeAdapter(_Version).validate_json(content).format_version)
        return TypeAdapter(Sweep).validate_json(content)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its text"
        raise InputError(f"cannot read {path}: {where}: {first['msg']}.") from None


def importance(sweep: Sweep) -> dict[str, float]:
    """Each parameter's share by PED-ANOVA, largest first. Empty where too few trials tell apart."""
    trials = sweep.ranked()
    if len(trials) < FEWEST_FOR_IMPORTANCE or len({sweep.merit(trial) for trial in trials}) < 2:
        return {}
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    positions, ranges = {}, dict[str, BaseDistribution]()
    for key, axis in sweep.space.items():
        places = {t.number: axis.position(t.params.get(key)) for t in trials}
        positions[key] = known = {n: place for n, place in places.items() if place is not None}
        if len(seen := sorted({*known.values()})) > 1:
            # As a range, a few values would make narrow peaks, and so seem to matter most.
            few = axis.choices is not None or (axis.distribution in _WHOLE and len(seen) <= _FEW)
            ranges[key] = (
                CategoricalDistribution(seen) if few else FloatDistribution(seen[0], seen[-1])
            )
    if not ranges:
        return {}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler())
        for trial in trials:
            own = {key: ranges[key] for key in ranges if trial.number in positions[key]}
            params = {key: positions[key][trial.number] for key in own}
            merit = sweep.merit(trial)
            study.add_trial(optuna.create_trial(params=params, distributions=own, value=merit))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            # The best quarter, since the best tenth of a short sweep is a trial or two.
            judge = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
            shares = optuna.importance.get_param_importances(study, evaluator=judge)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return {key: float(share) for key, share in shares.items()}
