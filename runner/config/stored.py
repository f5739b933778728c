"""The config of a run that has been saved, with changes from the user."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from hydra.core.override_parser.types import Override

from runner.config.compose import flat_keys, parse
from runner.config.schema import check_tree
from runner.config.source import NAMED_BY
from runner.config.targets import HOMES, is_ours
from runner.envs.batch import Factory
from runner.envs.python.wrapper_config import name_and_keywords
from runner.errors import InputError, unknown
from runner.storage.checkpoint import Checkpoint
from runner.training.run_config import AgentConfig

Config = TypeVar("Config", bound=AgentConfig)

# They described the machine that trained, which need not be this one.
_MACHINE: dict[str, Any] = {
    "device": {"name": "auto"},
    "threads": "auto",
    "backend": "auto",
    "instruction_set": "auto",
    "inference_device": "auto",
    "compile": False,
}
# All else would change what the weights mean, or applies to training alone.
_EVALUATION_KEYS = ("eval.", "env.", "seed", "precision", *_MACHINE)
_FIXED_KEYS = (
    *("env.name", "env.id", "env.num_envs", "env.solved_at", "env.source_sha256"),
    "eval.interval",
)


def stored_config(
    checkpoint: Checkpoint,
    kind: type[Config],
    words: Sequence[str],
    allow_import: bool,
    notice: Callable[[str], None],
    factory: Factory | None = None,
) -> Config:
    """Only the keys of `kind` are read, so the code that the others name is never needed."""
    changed = _changed(checkpoint.tree, words)
    tree = {field.name: changed[field.name] for field in fields(kind) if field.name in changed}
    if not allow_import:
        refuse_outside_code(tree, checkpoint.path)
    return check_tree(tree, kind, notice, factory).config


def refuse_outside_code(tree: Mapping[str, Any], source: Path) -> None:
    if naming := next(outside_code(tree), None):
        raise InputError(
            f"{source} names code from outside runner ({naming}), and loading that would "
            "run it. If you trust the file, pass allow_import=True, or --allow-import."
        )


def _group(tree: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return group if isinstance(group := tree.get(name), Mapping) else {}


def outside_code(tree: Mapping[str, Any]) -> Iterator[str]:
    for group in HOMES:
        if (target := _group(tree, group).get("_target_")) and not is_ours(group, str(target)):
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


def _changed(stored: Mapping[str, Any], words: Sequence[str]) -> dict[str, Any]:
    """Values are never interpolated, so a stored file cannot read the environment's variables."""
    tree = copy.deepcopy({**stored, **_MACHINE})
    keys = [k for k in flat_keys(tree) if k.startswith(_EVALUATION_KEYS) and k not in _FIXED_KEYS]
    for override in parse(words):
        if (key := key_of(override)) not in keys and not (
            key.startswith("env.kwargs.") and "kwargs" in _group(tree, "env")
        ):
            raise unknown("key for evaluation", key, keys)
        assign(tree, override)
    return tree


def key_of(override: Override) -> str:
    """A group whose options differ in one key stands for that key."""
    key = override.key_or_group
    return f"{key}.{NAMED_BY[key]}" if key in NAMED_BY else key


def assign(tree: dict[str, Any], override: Override) -> None:
    key = key_of(override)
    if override.is_sweep_override() or override.is_delete():
        raise InputError(f"'{override.input_line}' must give {key} one value.")
    *groups, name = key.split(".")
    for group in groups:
        if not isinstance(tree := tree.setdefault(group, {}), dict):
            raise InputError(f"cannot set {key}: {group} holds a value, and no keys.")
    tree[name] = override.value()
