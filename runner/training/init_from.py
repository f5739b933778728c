"""Reads the policy that `init_from` names."""

import json
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from runner.errors import InputError
from runner.storage import checkpoint
from runner.storage.reading import flat
from runner.storage.tensor_file import Entry
from runner.training.build_policy import build_policy
from runner.training.preflight import Plan


def initial_policy(
    plan: Plan, tree: Mapping[str, Any], notice: Callable[[str], None]
) -> checkpoint.Checkpoint | None:
    if plan.config.init_from is None:
        return None
    try:
        found = checkpoint.read(Path(plan.config.init_from), notice)
    except InputError as error:
        raise InputError(f"init_from: {error}") from None
    needed = checkpoint.policy_tensors(build_policy(plan.config, plan.spaces))
    theirs = flat(found.tree)
    changes = [
        f"{key}={textwrap.shorten(str(theirs[key]), 60)}"
        for key, ours in flat(tree["policy"], "policy.").items()
        if theirs.get(key, ours) != ours
    ]
    # An older checkpoint lacks the newer fields of the spaces.
    stored, now = (flat(json.loads(x)) for x in (found.spaces, json.dumps(asdict(plan.spaces))))
    if any(now.get(key) != value for key, value in stored.items()):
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
