"""The settings of a comparison: an experiment's `report:` keys, or the options of `report`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal

from runner.config.values import Checker
from runner.errors import InputError, unknown
from runner.ranges import Range

Better = Literal["higher", "lower"]

_HINTS: dict[str, Any] = {
    "metric": str,
    "better": Better,
    "baseline": str | None,
    "width": Annotated[float, Range(2, 20)],
}


@dataclass(frozen=True)
class ReportSettings:
    metric: str = "eval_return"
    better: Better = "higher"
    baseline: str | None = None
    threshold: float | dict[str, float] = field(default_factory=dict)  # one for all, or by env
    normalise: dict[str, tuple[float, float]] = field(default_factory=dict)  # what becomes 0 and 1
    width: float = 3.25  # inches: one column of a two-column paper


def check_report_settings(
    mapping: object, arms: Sequence[str] | None = None, envs: Sequence[str] | None = None
) -> ReportSettings:
    """Raises InputError for an unknown key or a bad value. None means the defaults.

    With the labels of the arms and the envs, it also refuses any other label.
    """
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
    if arms is not None and envs is not None:
        require_labels(checked, arms, envs)
    return settings


def require_labels(settings: Mapping[str, Any], arms: Sequence[str], envs: Sequence[str]) -> None:
    if (baseline := settings.get("baseline")) is not None and baseline not in arms:
        raise unknown("arm in report.baseline", baseline, dict.fromkeys(arms))
    for name in ("threshold", "normalise"):
        for env in by_env if isinstance(by_env := settings.get(name), Mapping) else ():
            if env not in envs:
                raise unknown(f"env in report.{name}", env, dict.fromkeys(envs))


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
