"""init_from: a new run's first policy, from another run."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from runner.devices.compute import torch_defaults
from runner.errors import InputError
from runner.storage import checkpoint
from runner.storage.tensor_file import Entry
from runner.training.build_policy import build_policy
from runner.training.preflight import Plan


def initial_policy(
    plan: Plan, tree: Mapping[str, Any], notice: Callable[[str], None]
) -> checkpoint.Checkpoint | None:
    """Only tensors are taken from the file, so no code that it names is needed."""
    if plan.config.init_from is None:
        return None
    try:
        found = checkpoint.read(Path(plan.config.init_from), notice)
    except InputError as error:
        raise InputError(f"init_from: {error}") from None
    with torch_defaults():
        needed = build_policy(plan.config, plan.spaces).state_dict(prefix=checkpoint.POLICY)
    changes = _changes("policy", found.tree.get("policy"), tree["policy"])
    if found.spaces != json.dumps(asdict(plan.spaces)):
        changes = ["other observations or actions, or another kind of algorithm"]
    changed = ", ".join(changes)
    for name in needed | found.tensors:
        there, here = (
            Entry.of(t[name]) if name in t else "missing" for t in (found.tensors, needed)
        )
        if there != here:
            advice = f"It was trained with {changed}" if changed else "Its network has changed"
            raise InputError(
                f"init_from: {found.path} does not fit this policy: {name} is {there} there, and "
                f"{here} here. {advice}."
            )
    notice(f"the policy and its input scaling start from {found.path}")
    if changed:
        notice(f"that policy was trained with {changed}")
    return found


def _changes(key: str, theirs: object, ours: object) -> list[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        shared = (name for name in ours if name in theirs)
        return [text for n in shared for text in _changes(f"{key}.{n}", theirs[n], ours[n])]
    shown = f"[{len(theirs)} values]" if isinstance(theirs, list) and theirs[8:] else theirs
    return [] if theirs == ours else [f"{key}={shown}"]
