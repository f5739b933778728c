"""Checks a tree of plain data against the config dataclasses, and builds them from it."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, asdict, dataclass, field, fields, is_dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin, get_type_hints

from runner.config.native_envs import native_env
from runner.config.targets import import_target
from runner.config.trees import Tree
from runner.config.values import Checker
from runner.envs.batch import FACTORY, EnvSource, Factory
from runner.errors import InputError, unknown
from runner.training.component import Component, PolicyComponent

if TYPE_CHECKING:
    from runner.training.run_config import RunConfig

# What probing has found out about each env: its spaces, or the library of its header.
EnvProbes = dict[str, Any]
Config = TypeVar("Config")
PYTHON_ENVS = ("gym", "envpool", "pettingzoo")
_MISTAKES = {
    "env.id": "Add env=gym, env=python, env=envpool or env=pettingzoo.",
    "env.source": "Add env=cpp.",
}
_DEVICES = ("device.name", "inference_device")  # torch knows them in lower case alone
_ALGORITHM_METHODS = ("update", "diagnostics", "state")


@dataclass(frozen=True)
class Checked(Generic[Config]):
    config: Config
    tree: Tree  # the same values as plain data


@dataclass(frozen=True)
class NoKeys:
    """The config of a class that has no `Config`."""


@dataclass(frozen=True)
class EnvOnly:
    """The part of a config from which its recipe is chosen."""

    env: EnvSource


@dataclass
class _TreeChecker(Checker):
    probes: EnvProbes = field(default_factory=dict)
    factory: Factory | None = None


def check_run(
    tree: Mapping[str, Any],
    notice: Callable[[str], None],
    factory: Factory | None = None,
    probes: EnvProbes | None = None,
) -> "Checked[RunConfig]":
    from runner.training.run_config import RunConfig

    return check_tree(tree, RunConfig, notice, factory, probes)


def check_tree(
    tree: Mapping[str, Any],
    kind: type[Config],
    notice: Callable[[str], None],
    factory: Factory | None = None,
    probes: EnvProbes | None = None,
) -> Checked[Config]:
    """`factory` makes the env, in place of an id."""
    if factory is not None and not callable(factory):
        raise InputError(
            "env must be a function that makes an env, as in env=lambda: MyEnv(), or a "
            f"runner.Env class with its parameters as overrides, not {factory!r}."
        )
    checker = _TreeChecker(probes={} if probes is None else probes, factory=factory)
    config, plain = _check(checker, "", tree, kind)
    for name in plain.get("curriculum", ()):
        entry = config.curriculum[name] = _typed_curriculum(checker, name, config)
        plain["curriculum"][name] |= {"values": _plain(entry.values), "eval": entry.eval}
    if "opponents" in plain:
        from runner.config.saved_policy import saved_opponent

        config = replace(config, load_opponent=partial(saved_opponent, plain["policy"]["_target_"]))
    checker.report(notice)
    return Checked(config, plain)


def _typed_curriculum(checker: Checker, name: str, config: Any) -> Any:
    """Checks a curriculum's values against the type of the env's parameter."""
    entry, key = config.curriculum[name], f"curriculum.{name}"
    hint = config.env.parameter_type(name)
    if not entry.values:
        raise InputError(f"{key}.values is empty. List the values that {name} goes through.")
    values = tuple(checker.check(f"{key}.values", value, hint) for value in entry.values)
    evaluated = None if entry.eval is None else checker.check(f"{key}.eval", entry.eval, hint)
    return replace(entry, values=values, eval=evaluated)


def _plain(value: object) -> object:
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


def _check(checker: _TreeChecker, key: str, value: object, hint: Any) -> tuple[Any, Any]:
    """Returns the value as the dataclasses hold it, and as plain data."""
    is_table = get_origin(hint) is dict and get_args(hint)[1] is not Any  # each value is checked
    if hint is not EnvSource and not is_table and not is_dataclass(get_origin(hint) or hint):
        checked = checker.check(key, value, hint)
        checked = checked.lower() if key in _DEVICES else checked
        return checked, _plain(checked)
    if not isinstance(value, Mapping):
        raise InputError(f"{key}={value} is not allowed: {key} holds keys, as in {key}.KEY=VALUE.")

    if is_table:
        named = {str(name): item for name, item in value.items()}
        return _check_fields(checker, key, named, dict.fromkeys(named, get_args(hint)[1]))
    if hint is PolicyComponent or get_origin(hint) is Component:
        return _check_component(checker, key, value, hint)
    if hint is EnvSource:
        return _check_env(checker, value)
    values, plain = _check_fields(checker, key, _defaults(hint) | {**value}, _hints(hint))
    return hint(**values), plain


def _check_env(checker: _TreeChecker, value: Mapping[str, Any]) -> tuple[Any, Any]:
    factory, name = checker.factory, value.get("name")
    if factory and name != "python" and value.get("id") != FACTORY:
        raise InputError("the env is given twice: by the config, and as a function. Keep one.")
    if name in PYTHON_ENVS:
        from runner.envs.python.config import PythonEnvConfig  # imports Gymnasium

        python_env, plain = _check(checker, "env", value, PythonEnvConfig)
        return replace(python_env, probes=checker.probes, factory=factory), plain
    env, identity = native_env(checker, value, checker.probes, factory)
    settings = _hints(type(env))
    own, declared = settings | dict.fromkeys(identity, str), env.parameter_types
    if taken := declared.keys() & own.keys():
        raise InputError(
            f"{env.name} has a parameter named {min(taken)}, as runner does. Rename it."
        )
    given = {**env.parameters, **value, **identity}
    data_then = given.pop("data_sha256", None)
    values, plain = _check_fields(checker, "env", given, own | declared)
    del settings["name"]
    parameters = {parameter: values[parameter] for parameter in declared}
    env = replace(env, parameters=parameters, **{key: values[key] for key in settings})
    if data_then not in (None, data := env.data_digest):
        checker.notes.append(f"{env.name} has other data tables than the run was trained with")
    return env, plain | ({"data_sha256": data} if data else {})


def _check_component(
    checker: _TreeChecker, key: str, value: Mapping[str, Any], hint: Any
) -> tuple[Any, Any]:
    from torch import nn

    from runner.policies.scaling import ScalingConfig

    target = import_target(key, path := str(value.get("_target_")))
    kind = getattr(target, "Config", NoKeys)
    if hint is PolicyComponent and not issubclass(target, nn.Module):
        raise InputError(f"{key}._target_={path} must be a torch.nn.Module.")
    if hint is not PolicyComponent and (
        lacks := [m for m in _ALGORITHM_METHODS if not hasattr(target, m)]
    ):
        raise InputError(f"{key}._target_={path} has no method {lacks[0]}. See docs/extending.md.")
    if not is_dataclass(kind):
        raise InputError(f"{path}.Config must be a dataclass, whose fields are the keys of {key}.")
    extra_keys = {"scaling": ScalingConfig} if hint is PolicyComponent else {}
    hints = {"_target_": str} | _hints(kind) | extra_keys
    values, plain = _check_fields(checker, key, _defaults(kind) | {**value}, hints)
    del values["_target_"]
    others = {name: values.pop(name) for name in extra_keys}
    return (get_origin(hint) or hint)(target, kind(**values), **others), plain


def _keys(kind: Any) -> list[Field[Any]]:
    return [each for each in fields(kind) if each.init and each.metadata.get("key", True)]


_all_hints = lru_cache(maxsize=256)(partial(get_type_hints, include_extras=True))


def _hints(kind: Any) -> dict[str, Any]:
    hints = _all_hints(kind)
    return {each.name: hints[each.name] for each in _keys(kind)}


def _defaults(kind: Any) -> Tree:
    """Returns the defaults for keys that a config lacks, such as those newer than a saved run."""
    found = {}
    for each in _keys(kind):
        value = each.default if each.default_factory is MISSING else each.default_factory()
        if value is not MISSING:
            found[each.name] = asdict(value) if is_dataclass(type(value)) else value
    return found


def _check_fields(
    checker: _TreeChecker, key: str, given: Mapping[str, Any], hints: Mapping[str, Any]
) -> tuple[Tree, Tree]:
    prefix = f"{key}." if key else ""
    for name in given:
        if name not in hints and (advice := _MISTAKES.get(f"{prefix}{name}")):
            raise InputError(f"unknown key '{prefix}{name}'. {advice}")
        if name not in hints:
            raise unknown("key", f"{prefix}{name}", (prefix + known for known in hints))
    values, plain = {}, {}
    for name, hint in hints.items():
        if name not in given:
            raise InputError(f"the config has no {prefix}{name}. Give it a value.")
        values[name], plain[name] = _check(checker, prefix + name, given[name], hint)
    return values, plain
