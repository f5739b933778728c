"""Gives a run with `init_from` the policy settings that its weights were trained with."""

from collections.abc import Callable
from pathlib import Path

from runner.config.request import Request
from runner.config.targets import is_built_in
from runner.config.trees import Tree, with_values
from runner.errors import InputError
from runner.notices import ignore_note
from runner.storage.reading import flat


def with_inherited_policy(tree: Tree, request: Request, notice: Callable[[str], None]) -> Tree:
    """The saved settings win over a recipe's, but not over the user's own."""
    ours, saved = tree.get("policy"), _saved_policy(tree.get("init_from"))
    if not saved or not isinstance(ours, dict):
        return tree
    target = saved.get("_target_", ours.get("_target_"))
    if target != ours.get("_target_"):
        # A file may not choose outside code, since importing that would run it.
        if request.user_has_set("policy") or not is_built_in("policy", str(target)):
            return tree
        changed = tree | {"policy": saved}
    else:
        chose_file = any(override.key_or_group == "policy" for override in request.overrides)
        free = flat(saved, "policy.").keys() & flat(ours, "policy.").keys()
        free -= {"policy.cell"} if chose_file else set()
        values = {k: v for k, v in flat(saved, "policy.").items() if k in free}
        changed = with_values(
            tree, {k: v for k, v in values.items() if not request.user_has_set(k)}
        )
    before = flat(ours, "policy.")
    if keys := [k for k, v in flat(changed["policy"], "policy.").items() if before.get(k) != v]:
        notice(f"these settings follow init_from, and not the recipe: {', '.join(keys)}")
    return changed


def _saved_policy(init_from: object) -> Tree | None:
    if not isinstance(init_from, str):
        return None
    from runner.storage import checkpoint, state_dicts  # late, since they import torch

    path = Path(init_from).expanduser()
    try:
        if (plain := state_dicts.read_state_dict(path)) is None:
            policy = checkpoint.read(path, ignore_note).tree.get("policy")
            # A run from before this key existed had no LayerNorm.
            return {"layer_norm": False} | policy if isinstance(policy, dict) else None
    except InputError:
        return None  # the run reports this when it reads the weights
    unscaled = {"kind": "none", "offset": [0.0], "scale": [1.0], "repeats": None}
    is_network = isinstance(plain, dict) and state_dicts.is_of_network(plain)
    return {"scaling": unscaled} if is_network else None
