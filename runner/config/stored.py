"""The config of a run that has been saved, with changes from the user."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from runner.config.compose import flat_keys, parse
from runner.errors import InputError, unknown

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
_FIXED_KEYS = ("env.name", "env.num_envs", "env.solved_at")


def for_evaluation(stored: Mapping[str, Any], words: Sequence[str]) -> dict[str, Any]:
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
