"""The classes that `algo._target_` and `policy._target_` name."""

import functools
from dataclasses import MISSING, Field
from typing import Any

from runner.config.groups import CONF, group_options
from runner.config.yaml_file import read_file
from runner.errors import InputError, imported

HOMES = {"algo": "runner.algos.", "policy": "runner.policies."}
CUSTOM = "custom"  # each group's option that has no keys


def is_built_in(group: str, path: str) -> bool:
    return path.startswith(HOMES[group])


def import_target(group: str, path: str) -> Any:
    module, _, name = path.rpartition(".")
    if not module or not all(part.isidentifier() for part in path.split(".")):
        raise InputError(f"{group}._target_={path} must name a class, as in my_package.MyClass.")
    target = getattr(imported(module, f"{group}._target_={path}"), name, None)
    # A saved config may name any class of ours, so only those with a Config are accepted.
    if not isinstance(target, type) or (is_built_in(group, path) and "Config" not in vars(target)):
        raise InputError(f"{group}._target_={path}: {module} has no such {group} class.")
    return target


def config_fields(target: type) -> dict[str, Field[Any]]:
    return getattr(getattr(target, "Config", None), "__dataclass_fields__", {})


@functools.cache
def built_in_options(group: str) -> dict[str, dict[str, Any]]:
    """Returns the keys in each of our option files."""
    names = group_options()[group]
    return {name: read_file(CONF / group / f"{name}.yaml").tree for name in names}


def optional_keys(group: str, option: str) -> dict[str, Any]:
    """Returns the keys of a built-in class that have a default, each with that default."""
    if option == CUSTOM:
        return {}
    fields = config_fields(import_target(group, built_in_options(group)[option]["_target_"]))
    return {name: field.default for name, field in fields.items() if field.default is not MISSING}


def option_for(group: str, path: str) -> str:
    """Returns the option of the built-in class that a class extends, or that it is a copy of."""
    target, options = import_target(group, path), built_in_options(group)
    required = {
        name
        for name, field in config_fields(target).items()
        if field.default is MISSING and field.default_factory is MISSING
    }
    # A copy's Config needs most of the keys that the original's file gives.
    copied = [name for name, keys in options.items() if 2 * len(required & {*keys}) > len(keys)]
    for base in target.__mro__:
        for name, keys in options.items():
            module, _, class_name = keys.get("_target_", "").rpartition(".")
            if class_name == base.__name__ and (module == base.__module__ or name in copied):
                return name
    return max(copied, key=lambda name: len(required & {*options[name]}), default=CUSTOM)
