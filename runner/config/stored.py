"""The config of a run that has been saved, with changes from the user."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter

from runner.config.compose import flat_keys, parse
from runner.config.schema import check_tree
from runner.config.targets import is_ours
from runner.envs.batch import Spaces
from runner.errors import InputError, unknown
from runner.runs.checkpoint import Checkpoint
from runner.runs.config import PlayConfig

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
_FIXED_KEYS = ("env.name", "env.id", "env.num_envs", "env.solved_at")


def stored_config(
    checkpoint: Checkpoint, words: Sequence[str], allow_import: bool, notice: Callable[[str], None]
) -> PlayConfig:
    """The algorithm is left out, so its code is never needed."""
    names = [field.name for field in fields(PlayConfig)]
    tree = _changed({k: v for k, v in checkpoint.tree.items() if k in names}, words)
    policy = tree.get("policy")
    target = str(policy.get("_target_")) if isinstance(policy, Mapping) else ""
    if target and not is_ours("policy", target):
        require_trust(checkpoint, f"policy._target_={target}", allow_import)
    return check_tree(tree, PlayConfig, notice).config


def require_trust(checkpoint: Checkpoint, naming: str, allow_import: bool) -> None:
    if not allow_import:
        raise InputError(
            f"{checkpoint.path} names code from outside runner ({naming}), and importing it would "
            "run it. If you trust the file, pass allow_import=True, or --allow-import."
        )


def stored_spaces(checkpoint: Checkpoint) -> Spaces:
    try:
        spaces = TypeAdapter(Spaces).validate_python(json.loads(checkpoint.spaces))
    except ValueError:
        raise checkpoint.misfit() from None
    if not spaces.observations.fields:
        raise checkpoint.misfit()
    return spaces


def _changed(stored: Mapping[str, Any], words: Sequence[str]) -> dict[str, Any]:
    """Values are never interpolated, so a stored file cannot read the environment's variables."""
    tree = copy.deepcopy({**stored, **_MACHINE})
    keys = [k for k in flat_keys(tree) if k.startswith(_EVALUATION_KEYS) and k not in _FIXED_KEYS]
    for override in parse(words):
        key = "device.name" if override.key_or_group == "device" else override.key_or_group
        if key not in keys:
            raise unknown("key for evaluation", key, keys)
        if override.is_sweep_override() or override.is_delete():
            raise InputError(f"'{override.input_line}' must give {key} one value.")
        *groups, name = key.split(".")
        node = tree
        for group in groups:
            node = node[group]
        node[name] = override.value()
    return tree
