"""Reads the policy that `init_from` names."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner import __version__
from runner.config.saved import saved_spaces
from runner.errors import InputError
from runner.storage import checkpoint
from runner.storage.checkpoint import POLICY, Checkpoint
from runner.storage.reading import flat
from runner.storage.state_dicts import fitted, is_of_network, read_state_dict
from runner.training.build_policy import build_policy
from runner.training.preflight import Plan


def initial_policy(
    plan: Plan, tree: Mapping[str, Any], notice: Callable[[str], None]
) -> Checkpoint | None:
    if plan.config.init_from is None:
        return None
    path = Path(plan.config.init_from).expanduser()
    try:
        if (given := read_state_dict(path)) is None:
            found = checkpoint.read(path, notice)
            given = {name.removeprefix(POLICY): tensor for name, tensor in found.tensors.items()}
            changes = _changes(found, plan, tree)
        else:
            found, changes = Checkpoint(path, 0, __version__, {}, "", {}, {}, None, None), ""
    except InputError as error:
        raise InputError(f"init_from: {error}") from None
    try:
        tensors = fitted(build_policy(plan.config, plan.spaces), given)
    except InputError as error:
        advice = f"It was trained with {changes}" if changes else "The networks differ"
        raise InputError(
            f"init_from: {found.path} does not fit this policy: {error}. {advice}."
        ) from None
    what = "network starts" if is_of_network(given) else "policy and its input scaling start"
    notice(f"the {what} from {found.path}")
    if changes:
        notice(f"that policy was trained with {changes}")
    return replace(found, tensors={POLICY + name: tensor for name, tensor in tensors.items()})


def _changes(found: Checkpoint, plan: Plan, tree: Mapping[str, Any]) -> str:
    spaces, theirs = saved_spaces(found), flat(found.tree)
    if difference := spaces.difference(plan.spaces):
        return f"other spaces: {difference}"
    if spaces.actions.readout != plan.spaces.actions.readout:
        return "another kind of algorithm, which reads the network's outputs differently"
    return ", ".join(
        f"{key}={textwrap.shorten(str(theirs[key]), 60)}"
        for key, ours in flat(tree["policy"], "policy.").items()
        if theirs.get(key, ours) != ours
    )
