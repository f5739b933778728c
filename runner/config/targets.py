"""The classes that `algo._target_` and `policy._target_` name."""

import importlib
from typing import Any

import yaml

from runner.config.groups import CONF, group_options
from runner.errors import InputError

HOMES = {"algo": "runner.algos.", "policy": "runner.policies."}
CUSTOM = "custom"  # each group's option with no keys of its own


def is_ours(group: str, path: str) -> bool:
    return path.startswith(HOMES[group])


def import_target(group: str, path: str) -> Any:
    module, _, name = path.rpartition(".")
    if not module or not all(part.isidentifier() for part in path.split(".")):
        raise InputError(f"{group}._target_={path} must name a class, as in my_package.MyClass.")
    try:
        target = getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError as error:
        raise InputError(
            f"cannot import {group}._target_={path}: {error}. Install it, or run from the folder "
            "that holds it."
        ) from None
    # Of ours, only what is meant to be chosen: a stored config may name it.
    if not isinstance(target, type) or (is_ours(group, path) and "Config" not in vars(target)):
        raise InputError(f"{group}._target_={path}: {module} has no such {group} class.")
    return target


def option_for(group: str, path: str) -> str:
    """The option whose keys a class inherits: that of the built-in class which it extends."""
    target = import_target(group, path)
    for option in group_options()[group]:
        named = yaml.safe_load((CONF / group / f"{option}.yaml").read_text())["_target_"]
        if option != CUSTOM and issubclass(target, import_target(group, named)):
            return option
    return CUSTOM
