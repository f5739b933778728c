"""The settings of a comparison: an experiment's `report:` keys, or the options of `report`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal

from runner.config.values import Checker
from runner.errors import InputError, unknown
from runner.ranges import Range

Better = Literal["higher", "lower"]
Scale = tuple[float, float]  # the scores that become 0 and 1

_HINTS: dict[str, Any] = {
    "metric": str,
    "better": Better,
    "curve": str | None,
    "baseline": str | None,
    "width": Annotated[float, Range(2, 20)],
}


@dataclass(frozen=True)
class ReportSettings:
    metric: str = "eval_return"
    better: Better = "higher"
    curve: str | None = None
    baseline: str | None = None
    threshold: float | dict[str, float] = field(default_factory=dict)  # one for all, or by env
    normalise: dict[str, Scale] = field(default_factory=dict)  # by env
    width: float = 3.25  # inches: a column of ICML's or of IEEE's two


def check_report_settings(mapping: object) -> ReportSettings:
    """Raises InputError for an unknown key or a bad value. None means the defaults."""
    names = [each.name for each in fields(ReportSettings)]
    if not isinstance(mapping, Mapping | None):
        raise InputError(f"report must hold keys, such as {', '.join(names)}, not {mapping!r}.")
    checked = {}
    for name, value in (mapping or {}).items():
        if name not in names:
            raise unknown("key of report", str(name), names)
        if value is not None:
            checked[name] = _checked(name, value)
    settings = ReportSettings(**checked)
    for env, (zero, one) in settings.normalise.items():
        if not (zero < one if settings.better == "higher" else zero > one):
            raise InputError(
                f"report.normalise.{env}=[{zero:g}, {one:g}] must give a poor score and then a "
                f"good one, and report.better is {settings.better}."
            )
    return settings


def _checked(name: str, value: Any) -> Any:
    key, check = f"report.{name}", Checker().check
    if name == "threshold":
        if not isinstance(value, Mapping):
            return check(key, value, float)
        return {str(env): check(f"{key}.{env}", one, float) for env, one in value.items()}
    if name == "normalise":
        pairs = value.values() if isinstance(value, Mapping) else [None]
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
            raise InputError(
                f"{key} takes, for each env, the two scores that become 0 and 1, as in "
                f"{{cartpole: [22, 500]}}, not {value!r}."
            )
        return {str(env): check(f"{key}.{env}", two, tuple[float]) for env, two in value.items()}
    if name == "baseline" and type(value) in (int, float):  # a label such as 0.5
        return str(value)
    return check(key, value, _HINTS[name])
