"""From a tree of plain data to the dataclasses, by their fields' types."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, asdict, dataclass, fields, is_dataclass
from typing import Any, Generic, TypeVar, get_origin, get_type_hints

from torch import nn

from runner.config.targets import import_target
from runner.config.values import Checker
from runner.envs.batch import EnvSource
from runner.envs.gym import GymConfig
from runner.envs.native import EnvConfig, parameter_types
from runner.errors import InputError, unknown
from runner.policies.scaling import ScalingConfig
from runner.runs.config import Part, PlayConfig, PolicyPart, RunConfig

Tree = dict[str, Any]
Config = TypeVar("Config", bound=PlayConfig)
_ALGORITHM = ("update", "diagnostics", "state")


@dataclass(frozen=True)
class Checked(Generic[Config]):
    config: Config
    tree: Tree  # the same values as plain data


@dataclass(frozen=True)
class NoKeys:
    """The config of a class that has no `Config`."""


def check_run(tree: Mapping[str, Any], notice: Callable[[str], None]) -> Checked[RunConfig]:
    return check_tree(tree, RunConfig, notice)


def check_tree(
    tree: Mapping[str, Any], kind: type[Config], notice: Callable[[str], None]
) -> Checked[Config]:
    checker = Checker()
    config, plain = _check(checker, "", tree, kind)
    checker.report(notice)
    return Checked(config, plain)


def _plain(value: object) -> object:
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


def _check(checker: Checker, key: str, value: object, hint: Any) -> tuple[Any, Any]:
    """Returns the value as the dataclasses hold it, and as plain data."""
    if hint is not EnvSource and not is_dataclass(get_origin(hint) or hint):
        checked = checker.check(key, value, hint)
        return checked, _plain(checked)
    if not isinstance(value, Mapping):
        raise InputError(f"{key}={value} is not allowed: {key} holds keys, as in {key}.KEY=VALUE.")

    if hint is PolicyPart or get_origin(hint) is Part:
        return _check_part(checker, key, value, hint)
    if hint is EnvSource and value.get("name") != "gym":
        own = {name: kind for name, kind in _hints(EnvConfig).items() if name != "parameters"}
        declared = parameter_types(str(value.get("name")))
        values, plain = _check_fields(checker, key, value, own | declared)
        parameters = {name: values.pop(name) for name in declared}
        return EnvConfig(**values, parameters=parameters), plain
    kind = GymConfig if hint is EnvSource else hint
    values, plain = _check_fields(checker, key, _defaults(kind) | {**value}, _hints(kind))
    return kind(**values), plain


def _check_part(checker: Checker, key: str, value: Mapping[str, Any], hint: Any) -> tuple[Any, Any]:
    target = import_target(key, path := str(value.get("_target_")))
    kind = getattr(target, "Config", NoKeys)
    if hint is PolicyPart and not issubclass(target, nn.Module):
        raise InputError(f"{key}._target_={path} must be a torch.nn.Module.")
    if hint is not PolicyPart and (lacks := [m for m in _ALGORITHM if not hasattr(target, m)]):
        raise InputError(f"{key}._target_={path} has no method {lacks[0]}. See docs/extending.md.")
    if not is_dataclass(kind):
        raise InputError(f"{path}.Config must be a dataclass, whose fields are the keys of {key}.")
    beside = {"scaling": ScalingConfig} if hint is PolicyPart else {}
    hints = {"_target_": str} | _hints(kind) | beside
    values, plain = _check_fields(checker, key, _defaults(kind) | {**value}, hints)
    del values["_target_"]
    others = {name: values.pop(name) for name in beside}
    return (get_origin(hint) or hint)(target, kind(**values), **others), plain


def _hints(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind) if field.init}


def _defaults(kind: Any) -> Tree:
    """Ours are in conf/. A class from outside has its own in its `Config`."""
    found = {}
    for field in fields(kind):
        value = field.default if field.default_factory is MISSING else field.default_factory()
        if field.init and value is not MISSING:
            found[field.name] = asdict(value) if is_dataclass(type(value)) else value
    return found


def _check_fields(
    checker: Checker, key: str, given: Mapping[str, Any], hints: Mapping[str, Any]
) -> tuple[Tree, Tree]:
    prefix = f"{key}." if key else ""
    for name in given:
        if name not in hints:
            raise unknown("key", f"{prefix}{name}", (prefix + known for known in hints))
    values, plain = {}, {}
    for name, hint in hints.items():
        if name not in given:
            raise InputError(f"the config has no {prefix}{name}. Give it a value.")
        values[name], plain[name] = _check(checker, prefix + name, given[name], hint)
    return values, plain
