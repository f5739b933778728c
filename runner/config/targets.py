"""The classes that `algo._target_` and `policy._target_` name."""

from typing import Any

from runner.config.files import read_file
from runner.config.groups import CONF, group_options
from runner.errors import InputError, imported

HOMES = {"algo": "runner.algos.", "policy": "runner.policies."}
CUSTOM = "custom"  # each group's option with no keys of its own


def is_ours(group: str, path: str) -> bool:
    return path.startswith(HOMES[group])


def import_target(group: str, path: str) -> Any:
    module, _, name = path.rpartition(".")
    if not module or not all(part.isidentifier() for part in path.split(".")):
        raise InputError(f"{group}._target_={path} must name a class, as in my_package.MyClass.")
    target = getattr(imported(module, f"{group}._target_={path}"), name, None)
    # Of ours, only what is meant to be chosen: a stored config may name it.
    if not isinstance(target, type) or (is_ours(group, path) and "Config" not in vars(target)):
        raise InputError(f"{group}._target_={path}: {module} has no such {group} class.")
    return target


def option_for(group: str, path: str) -> str:
    """The option whose keys a class inherits: that of the nearest built-in class it extends."""
    options: dict[str, str] = {}
    for option in group_options()[group]:
        # An option that builds on another may name no class itself.
        if named := read_file(CONF / group / f"{option}.yaml").tree.get("_target_"):
            options.setdefault(named, option)
    bases = (f"{base.__module__}.{base.__name__}" for base in import_target(group, path).__mro__)
    return next((options[base] for base in bases if base in options), CUSTOM)
