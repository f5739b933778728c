"""Reads a sweep's sweep.json, ranks its trials, and estimates each parameter's importance."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from runner.errors import InputError
from runner.search.objective import pareto_front
from runner.search.space import INTEGER_DISTRIBUTIONS
from runner.storage.reading import SWEEP_SUMMARY, is_number
from runner.storage.run_folder import require_readable_version

MIN_TRIALS_FOR_IMPORTANCE = 10
_MAX_CATEGORIES = 10


@dataclass(frozen=True)
class Axis:
    distribution: str
    low: float | None = None
    high: float | None = None
    choices: list[Any] | None = None

    def position(self, value: Any) -> float | None:
        """Returns the value on the sampler's scale, or None if it has no place there."""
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
        """Returns the objective, signed so that more is better, or None if unfinished."""
        if trial.state != "finished" or trial.score is None:
            return None
        if self.objective == "time":
            return None if trial.value is None else -trial.value
        return trial.score

    def time_to_target(self, trial: Trial) -> float | None:
        """Returns None for a trial that missed the target, whose value is a penalty."""
        if self.objective != "time" or self.target is None or trial.score is None:
            return None
        return trial.value if trial.state == "finished" and trial.score >= self.target else None

    def ranked(self) -> list[Trial]:
        """Returns the finished trials, best first."""
        judged = [trial for trial in self.trials if self.merit(trial) is not None]
        return sorted(judged, key=lambda trial: -(self.merit(trial) or 0))

    def front(self) -> list[Trial]:
        timed = [trial for trial in self.ranked() if trial.seconds is not None]
        return pareto_front(timed, lambda trial: (trial.seconds or 0, trial.score or 0))


def read_sweep(folder: Path) -> Sweep:
    path = folder / SWEEP_SUMMARY
    try:
        content = path.read_bytes()
        version = TypeAdapter(dict).validate_json(content).get("format_version", 1)
        require_readable_version(path, version)
        return TypeAdapter(Sweep).validate_json(content)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its text"
        raise InputError(f"cannot read {path}: {where}: {first['msg']}.") from None


def importance(sweep: Sweep) -> dict[str, float]:
    """Returns each parameter's PED-ANOVA importance, largest first, if the trials suffice."""
    trials = sweep.ranked()
    if len(trials) < MIN_TRIALS_FOR_IMPORTANCE or len({sweep.merit(trial) for trial in trials}) < 2:
        return {}
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    from runner.search.study import quiet_optuna

    positions, ranges = {}, dict[str, BaseDistribution]()
    for key, axis in sweep.space.items():
        places = {t.number: axis.position(t.params.get(key)) for t in trials}
        positions[key] = known = {n: place for n, place in places.items() if place is not None}
        if len(seen := sorted({*known.values()})) > 1:
            # Treated as a range, a few values would form narrow peaks and seem to matter most.
            few = axis.distribution in INTEGER_DISTRIBUTIONS and len(seen) <= _MAX_CATEGORIES
            if few or axis.choices is not None:
                ranges[key] = CategoricalDistribution(seen)
            else:
                ranges[key] = FloatDistribution(seen[0], seen[-1])
    if not ranges:
        return {}
    with quiet_optuna(), warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler())
        for trial in trials:
            own = {key: ranges[key] for key in ranges if trial.number in positions[key]}
            params = {key: positions[key][trial.number] for key in own}
            merit = sweep.merit(trial)
            study.add_trial(optuna.create_trial(params=params, distributions=own, value=merit))
        # The default, the best tenth, is only a trial or two in a short sweep.
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {key: float(share) for key, share in shares.items()}
