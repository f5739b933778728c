"""From a tree of plain data to the dataclasses, by their fields' types."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any, get_origin, get_type_hints

from runner.config.values import Checker
from runner.envs.native import EnvConfig, parameter_types
from runner.errors import InputError, unknown
from runner.runs.config import Part, RunConfig

Tree = dict[str, Any]

# A stored config names these too, so nothing outside them is ever imported.
_HOMES = {"algo": "runner.algos.", "policy": "runner.policies."}


@dataclass(frozen=True)
class Checked:
    config: RunConfig
    tree: Tree  # the same values as plain data


def check_run(tree: Mapping[str, Any], notice: Callable[[str], None]) -> Checked:
    checker = Checker()
    config, plain = _check(checker, "", tree, RunConfig)
    checker.report(notice)
    return Checked(config, plain)


def _check(checker: Checker, key: str, value: object, hint: Any) -> tuple[Any, Any]:
    """Returns the value as the dataclasses hold it, and as plain data."""
    if not is_dataclass(get_origin(hint) or hint):
        checked = checker.check(key, value, hint)
        return checked, list(checked) if isinstance(checked, tuple) else checked
    if not isinstance(value, Mapping):
        raise InputError(f"{key}={value} is not allowed: {key} holds keys, as in {key}.KEY=VALUE.")

    if get_origin(hint) is Part:
        target = _import_target(key, str(value.get("_target_")))
        fields, plain = _check_fields(
            checker, key, value, {"_target_": str} | _hints(target.Config)
        )
        del fields["_target_"]
        return Part(target, target.Config(**fields)), plain
    if hint is EnvConfig:
        own = {name: kind for name, kind in _hints(hint).items() if name != "parameters"}
        declared = parameter_types(str(value.get("name")))
        fields, plain = _check_fields(checker, key, value, own | declared)
        parameters = {name: fields.pop(name) for name in declared}
        return EnvConfig(**fields, parameters=parameters), plain
    fields, plain = _check_fields(checker, key, value, _hints(hint))
    return hint(**fields), plain


def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def _check_fields(
    checker: Checker, key: str, given: Mapping[str, Any], hints: Mapping[str, Any]
) -> tuple[Tree, Tree]:
    prefix = f"{key}." if key else ""
    for name in given:
        if name not in hints:
            raise unknown("key", f"{prefix}{name}", (prefix + known for known in hints))
    fields, plain = {}, {}
    for name, hint in hints.items():
        if name not in given:
            raise InputError(f"the config has no {prefix}{name}. Give it a value.")
        fields[name], plain[name] = _check(checker, prefix + name, given[name], hint)
    return fields, plain


def _import_target(key: str, path: str) -> Any:
    module, _, name = path.rpartition(".")
    if module.startswith(_HOMES[key]):
        try:
            target = getattr(importlib.import_module(module), name, None)
        except ModuleNotFoundError:
            target = None
        if hasattr(target, "Config"):
            return target
    raise InputError(f"{key}._target_={path} is not one of runner's own. Choose one by {key}=NAME.")
