"""Finds the logged metric that a setting names, such as `score=success`."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from runner.errors import InputError, unknown

TRAINING, EVALUATION = "episode_", "eval_"


@dataclass(frozen=True)
class Metric:
    source: str  # TRAINING or EVALUATION
    name: str  # `return`, `length`, or one of the env's own
    sign: int = 1  # -1 if lower is better

    @staticmethod
    def named(text: str, default_source: str = TRAINING) -> "Metric":
        """Reads `success`, `episode_success` or `eval_success`, after `-` if less is better."""
        name, sign = text.removeprefix("-"), -1 if text.startswith("-") else 1
        for source in (TRAINING, EVALUATION):
            if name.startswith(source):
                return Metric(source, name.removeprefix(source), sign)
        return Metric(default_source, name, sign)

    @property
    def key(self) -> str:
        """Its name in a log record."""
        return self.source + self.name

    def __str__(self) -> str:
        return "-" * (self.sign < 0) + self.key

    def merit(self, record: Mapping[str, float]) -> float:
        """Returns the value with its sign, so that more is better, or -inf if there is none."""
        return self.sign * record[self.key] if self.key in record else -math.inf

    def evaluated(self, evaluation: Mapping[str, Any]) -> float | None:
        """Returns its value in the `eval` of a run's summary, if that has it."""
        means = {"return": evaluation.get("mean"), "length": evaluation.get("mean_length")}
        value: float | None = (means | evaluation.get("metrics", {})).get(self.name)
        return value

    def check(self, key: str, known: Collection[str] | None, evaluates: bool) -> None:
        """`known` has the env's own metrics, or is None if only playing it can tell."""
        if known is not None and self.name not in (names := ("return", "length", *known)):
            raise unknown(f"metric for {key}", self.name, names)
        if self.source == EVALUATION and not evaluates:
            raise InputError(f"{key}={self} needs evaluations during the run. Set eval.interval.")
