"""The search space: the values that each key may take, and the sampler's scale for them."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from runner.config.values import Checker
from runner.errors import InputError, unknown

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

Distribution = Literal["uniform", "log", "integer", "power_of_two", "logit", "choice"]
Point = dict[str, Any]  # by axis, on the sampler's scales

_EXAMPLE = "{distribution: log, low: 1e-4, high: 1e-2}"
INTEGER_DISTRIBUTIONS = ("integer", "power_of_two")
_DIGITS = 6  # so that a value is easy to read and type


@dataclass(frozen=True)
class Dimension:
    key: str
    distribution: Distribution
    low: float = 0
    high: float = 0
    choices: tuple[Any, ...] = ()

    @property
    def axis(self) -> str:
        """The parameter's name in Optuna, which shows the scale of its stored values."""
        scale = {"logit": "logit", "power_of_two": "log2"}.get(self.distribution)
        return f"{scale}({self.key})" if scale else self.key

    @property
    def extremes(self) -> tuple[Any, ...]:
        return self.choices or (self.low, self.high)

    def plain(self) -> dict[str, Any]:
        """Returns the entry as a sweep file has it."""
        own = {"choices": [*self.choices]} if self.choices else {"low": self.low, "high": self.high}
        return {"distribution": self.distribution, **own}

    def for_optuna(self) -> "BaseDistribution":
        from optuna import distributions

        if self.choices:
            return distributions.CategoricalDistribution(list(map(_label, self.choices)))
        low, high = self.coordinate(self.low), self.coordinate(self.high)
        if self.distribution in INTEGER_DISTRIBUTIONS:
            return distributions.IntDistribution(low, high)
        return distributions.FloatDistribution(low, high, log=self.distribution == "log")

    def coordinate(self, value: Any) -> Any:
        """Converts a value to the sampler's scale. Returns None if it is outside the space."""
        if value in self.choices:
            return _label(self.choices[self.choices.index(value)])
        if self.choices:
            return None
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return None
        if self.distribution == "logit":
            return math.log(value / (1 - value))
        if self.distribution == "power_of_two":
            return round(math.log2(value))
        return round(value) if self.distribution == "integer" else float(value)

    def value(self, coordinate: Any) -> Any:
        if self.choices:
            return next(choice for choice in self.choices if _label(choice) == coordinate)
        if self.distribution in INTEGER_DISTRIBUTIONS:
            return 2**coordinate if self.distribution == "power_of_two" else coordinate
        exact = 1 / (1 + math.exp(-coordinate)) if self.distribution == "logit" else coordinate
        # Round only if the change is small relative to the range, or a narrow range would collapse.
        rounded = float(f"{exact:.{_DIGITS}g}")
        close = abs(rounded - exact) < 1e-4 * (self.high - self.low)
        return min(max(rounded if close else exact, self.low), self.high)


def _label(choice: object) -> str:
    """Optuna cannot store lists, and confuses 1 with true, so choices are stored as JSON."""
    return json.dumps(choice, allow_nan=False)


def point_of(space: tuple[Dimension, ...], params: Mapping[str, Any]) -> Point | None:
    point = {each.axis: each.coordinate(params[each.key]) for each in space}
    return None if None in point.values() else point


def read_dimension(key: str, entry: object) -> Dimension:
    if not isinstance(entry, dict) or "distribution" not in entry:
        raise InputError(
            f"{key} needs a distribution. Write each key in full, as in "
            f"algo.learning_rate: {_EXAMPLE}."
        )
    checker = Checker()
    kind = checker.check(f"{key}.distribution", entry["distribution"], Distribution)
    needed = ("choices",) if kind == "choice" else ("low", "high")
    for name in entry:
        if name not in (known := ("distribution", *needed, "optional")):
            raise unknown(f"field of {key}", str(name), known)
    if missing := [name for name in needed if name not in entry]:
        raise InputError(f"{key} has no {missing[0]}. A {kind} takes {' and '.join(needed)}.")
    if kind == "choice":
        return Dimension(key, kind, choices=_choices(key, entry["choices"]))

    low, high = (checker.check(f"{key}.{name}", entry[name], float) for name in needed)
    if problem := _problem(kind, low, high):
        raise InputError(f"{key} goes from {low:g} to {high:g}, {problem}.")
    number = int if kind in INTEGER_DISTRIBUTIONS else float
    return Dimension(key, kind, number(low), number(high))


def _choices(key: str, choices: object) -> tuple[Any, ...]:
    if not isinstance(choices, list) or not choices:
        raise InputError(f"{key}.choices must be a list that is not empty, as in [a, b].")
    try:
        labels = list(map(_label, choices))
    except (TypeError, ValueError):
        raise InputError(f"{key}.choices takes finite numbers, text, null and lists.") from None
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"{key}.choices has {twice[0]} twice. Keep one.")
    return tuple(choices)


def _problem(kind: Distribution, low: float, high: float) -> str | None:
    if low > high:
        return "which is reversed. Swap low and high"
    if low == high:
        return "which is empty. Widen it, or give the key its one value under `overrides`"
    if kind == "log" and low <= 0:
        return "but a log range must lie above 0. Raise low, or use uniform"
    if kind == "logit" and not 0 < low < high < 1:
        return "but a logit range must lie between 0 and 1, as 0.9 to 0.999 does"
    if kind in INTEGER_DISTRIBUTIONS and (low % 1 or high % 1):
        return "but both must be whole numbers"
    if kind == "power_of_two" and any(end < 1 or math.log2(end) % 1 for end in (low, high)):
        return "but both must be powers of two, as 32 and 256 are"
    return None
