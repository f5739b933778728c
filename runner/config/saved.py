"""Reads the config that a run has saved, and applies the user's overrides to it.

Values are never interpolated here, so a saved file cannot read environment variables.
"""

import copy
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hydra.core.override_parser.types import Override

from runner.config.groups import NAMED_BY
from runner.config.overrides import lines, parse, single_value
from runner.config.targets import HOMES, is_built_in
from runner.config.yaml_file import read_file
from runner.envs.batch import FACTORY, Factory, Spaces
from runner.envs.python.wrapper_config import name_and_keywords
from runner.errors import InputError, unknown
from runner.storage.reading import flat
from runner.storage.run_folder import VERSION_LINE, require_readable_version

if TYPE_CHECKING:
    from runner.storage.checkpoint import Checkpoint
    from runner.training.run_config import AgentConfig

Config = TypeVar("Config", bound="AgentConfig")

# These keys described the machine that trained, which need not be this one.
_MACHINE: dict[str, Any] = {
    "device": {"name": "auto"},
    "threads": "auto",
    "backend": "auto",
    "instruction_set": "auto",
    "inference_device": "auto",
    "compile": False,
}
# Any other key would change what the weights mean, or applies to training alone.
_EVALUATION_KEYS = (
    "eval.",
    "env.",
    "curriculum.",
    "opponents.eval",
    "seed",
    "precision",
    *_MACHINE,
)
_FIXED_KEYS = (
    *("env.name", "env.num_envs", "env.solved_at", "env.source_sha256"),
    *("env.data_sha256", "eval.interval"),
)


def saved_config(path: Path) -> dict[str, Any]:
    """Reads a run's config.yaml as plain data. This needs no torch, and runs no code."""
    file = read_file(path)
    if file.format_version is None:
        raise InputError(f"{path} is not a run's config, which starts with '{VERSION_LINE}'.")
    require_readable_version(path, file.format_version)
    return file.tree


def checkpoint_config(
    checkpoint: "Checkpoint",
    kind: type[Config],
    words: Sequence[str],
    allow_import: bool,
    notice: Callable[[str], None],
    factory: Factory | None = None,
) -> Config:
    """Checks the keys of a checkpoint's config that `kind` has. The others' code is not needed."""
    from runner.config.schema import check_tree

    overrides = parse(words)
    changed = copy.deepcopy({**checkpoint.tree, **_MACHINE})
    if new_env := _new_env(_group(changed, "env"), overrides, factory):
        changed |= {"env": new_env, "curriculum": {}}
        overrides = [each for each in overrides if not f"{each.key_or_group}.".startswith("env.")]
    _apply(changed, overrides)
    if any(each.key_or_group.startswith("env.") for each in overrides):
        for name in _group(changed, "curriculum"):
            notice(f"the curriculum still sets {name}. To change that, set curriculum.{name}.eval")
    tree = {field.name: changed[field.name] for field in fields(kind) if field.name in changed}
    if not allow_import:  # an env that the caller has chosen is the caller's own code
        chosen = new_env or (factory and _group(tree, "env").get("name") == "python")
        refuse_outside_code(tree | ({"env": {}} if chosen else {}), checkpoint.path)
    config: Any = check_tree(tree, kind, notice, factory).config
    checked: Config = replace(config, env=config.evaluated_env) if "env" in tree else config
    return checked


def _new_env(
    stored: Mapping[str, Any], overrides: Sequence[Override], factory: Factory | None
) -> dict[str, Any] | None:
    """Returns the keys of another env than the run's, if the caller has chosen one."""
    from runner.config.compose import compose_tree
    from runner.config.native_envs import factory_keys

    own = [each for each in overrides if f"{each.key_or_group}.".startswith("env.")]
    given = {each.key_or_group: each.value() for each in own}
    if factory is not None:
        if given.keys() & {"env", "env.id"}:
            raise InputError("the env is given twice: by an override, and as a function. Keep one.")
        name, env_id = factory_keys(factory)
        if stored.get("name") == name and stored.get("id") in (env_id, FACTORY):
            return None
        chosen = [f"env={name}", f"env.id={env_id}"]
    elif "env" in given:
        chosen = []
    elif given.get("env.id", stored.get("id")) != stored.get("id"):
        chosen = [f"env={stored.get('name')}"]
    else:
        return None
    keys: dict[str, Any] = compose_tree([*chosen, *lines(own), "recipe=none"])["env"]
    return keys


def saved_spaces(checkpoint: "Checkpoint") -> Spaces:
    from pydantic import TypeAdapter

    try:
        return TypeAdapter(Spaces).validate_python(json.loads(checkpoint.spaces))
    except ValueError:
        raise checkpoint.mismatch_error() from None


def refuse_outside_code(tree: Mapping[str, Any], source: Path) -> None:
    if naming := next(outside_code(tree), None):
        raise InputError(
            f"{source} names code from outside runner ({naming}), and loading that would "
            "run it. If you trust the file, pass allow_import=True, or --allow-import."
        )


def _group(tree: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return group if isinstance(group := tree.get(name), Mapping) else {}


def outside_code(tree: Mapping[str, Any]) -> Iterator[str]:
    """Yields each setting that would import or compile code from outside runner."""
    for group in HOMES:
        if (target := _group(tree, group).get("_target_")) and not is_built_in(group, str(target)):
            yield f"{group}._target_={target}"
    env = _group(tree, "env")
    if env.get("name") == "cpp":
        yield f"env.source={env.get('source')}"
    if env.get("name") == "pettingzoo" or ":" in str(env.get("id")):
        yield f"env.id={env.get('id')}"
    wrappers = env.get("wrappers")
    for wrapper in wrappers if isinstance(wrappers, list) else []:
        if "." in (name := name_and_keywords(wrapper)[0]):
            yield f"env.wrappers has {name}"


def _apply(tree: dict[str, Any], overrides: Sequence[Override]) -> None:
    keys = [k for k in flat(tree) if k.startswith(_EVALUATION_KEYS) and k not in _FIXED_KEYS]
    keys = [k for k in keys if not k.startswith("curriculum.") or k.endswith(".eval")]
    has_keywords = "kwargs" in _group(tree, "env")
    for override in overrides:
        key = key_of(override)
        is_free = has_keywords and key.startswith(("env.kwargs.", "env.reductions."))
        if key not in keys and not is_free:
            raise unknown("key for evaluation", key, ["env", *keys])
        assign(tree, override)
        name = key.removeprefix("env.").removeprefix("kwargs.")
        if key.startswith("env.") and name in _group(tree, "curriculum"):
            del tree["curriculum"][name]  # or its last value would replace this one


def key_of(override: Override) -> str:
    """Returns the key that an override sets: `device=cpu` sets `device.name`."""
    key = override.key_or_group
    return f"{key}.{NAMED_BY[key]}" if key in NAMED_BY else key


def assign(tree: dict[str, Any], override: Override) -> None:
    key = key_of(override)
    *groups, name = key.split(".")
    for group in groups:
        if not isinstance(tree := tree.setdefault(group, {}), dict):
            raise InputError(f"cannot set {key}: {group} holds a value, and no keys.")
    tree[name] = single_value(override)
