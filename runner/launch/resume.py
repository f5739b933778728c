"""Resumes a run from its saved config. Nothing is composed, so no recipe is chosen again."""

import copy
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from runner.config.overrides import parse, single_value
from runner.config.saved import assign, key_of, refuse_outside_code, saved_config
from runner.config.schema import check_run
from runner.config.trees import Tree
from runner.devices.group import Group
from runner.devices.ranks import launched_ranks
from runner.envs.batch import Factory
from runner.errors import InputError, nearest
from runner.launch.init_from import initial_policy
from runner.launch.jobs import command, require_one_config, resume_command
from runner.notices import Notices
from runner.storage.reading import flat
from runner.storage.reopen import Saved, reopened
from runner.storage.run_folder import CONFIG
from runner.training.job import Job
from runner.training.load_checkpoint import device_kind, require_same_ranks
from runner.training.loop import Callback
from runner.training.preflight import make_plan
from runner.training.result import Result
from runner.training.run import run
from runner.training.run_config import RunConfig

# A resume may change these. Any other key has shaped the checkpoint or its training data.
_CHANGEABLE_GROUPS = ("checkpoint", "eval", "log", "stop", "wandb")
_CHANGEABLE_KEYS = (
    *("total_steps", "algo.learning_rate", "rank_timeout", "opponents.eval"),
    *("device.name", "inference_device", "backend", "threads", "instruction_set"),
    *("precision", "compile"),
    *("env.workers", "env.timeout", "env.solved_at", "env.source", "env.compile"),
)
_DIGESTS = ("env.source_sha256", "env.data_sha256")  # if one changes, the run says so
_WHAT_WORKS = (
    "A resume can change total_steps, algo.learning_rate, the hardware, and the keys of "
    f"{', '.join(_CHANGEABLE_GROUPS)}. For anything else, start a new run with init_from=RUN."
)
# Rank 0 reads a whole checkpoint before the other ranks know their rank_timeout.
_SECONDS_TO_OPEN = 600


def resume_one(
    path: Path,
    words: Sequence[str],
    allow_import: bool,
    callback: Callback | None = None,
    factory: Factory | None = None,
    notices: Notices | None = None,
    adjust: Callable[[RunConfig], RunConfig] = lambda config: config,
) -> Result:
    """`adjust` changes the config for this launch only."""
    ranks = launched_ranks()
    notices = notices or Notices(aloud=ranks.leads)
    with ExitStack() as stack:
        saved = Group(ranks, _SECONDS_TO_OPEN).from_leader(
            lambda: stack.enter_context(reopened(path, saved_config, notices))
        )
        if not allow_import:
            refuse_outside_code(saved.tree, saved.folder / CONFIG)
        checked = check_run(_with_overrides(saved.tree, words), notices, factory)
        tree, resumed = checked.tree, saved.checkpoint
        if resumed:
            _require_same_run(tree, resumed.tree, saved.folder / CONFIG)
        if finished := _finished(saved, tree, notices):
            return finished
        if resumed:
            require_same_ranks(resumed, ranks)
        device = device_kind(resumed) if resumed else None
        plan = make_plan(adjust(checked.config), notices, ranks, device)
        group = Group(ranks, plan.config.rank_timeout)
        require_one_config(group, tree)
        _announce(saved, tree, notices)
        initial = group.from_leader(
            lambda: None if resumed else initial_policy(plan, tree, notices)
        )
        this_command = command(
            ["resume", str(path), *words, *["--allow-import"] * allow_import], ranks
        )
        next_command = resume_command(saved.folder, tree, ranks)
        job = Job(
            saved.folder,
            tree,
            this_command,
            next_command,
            initial=initial,
            reopened=True,
            resumed=resumed,
        )
        return run(plan, job, notices, group, callback)


def _may_change(key: str) -> bool:
    return key in _CHANGEABLE_KEYS or ("." in key and key.partition(".")[0] in _CHANGEABLE_GROUPS)


def _same(first: object, second: object) -> bool:
    """Compares two values of a config. NaN equals NaN here, in a list too."""
    return first == second or repr(first) == repr(second)


def _with_overrides(saved: Tree, words: Sequence[str]) -> Tree:
    """Values are never interpolated, so a stored file cannot read the environment's variables."""
    tree, values = copy.deepcopy(saved), flat(saved)
    for override in parse(words):
        key = key_of(override)
        # A changeable key may be newer than the run. The schema refuses one that does not exist.
        if _may_change(key) or (key in values and _same(single_value(override), values[key])):
            assign(tree, override)
        elif key in values or key in saved or key.startswith(("hydra", "recipe", "overlay")):
            raise InputError(f"{key} cannot change in a saved run. {_WHAT_WORKS}")
        else:
            hint = f" Did you mean '{guess}'?" if (guess := nearest(key, values)) else ""
            raise InputError(f"unknown key '{key}'.{hint} {_WHAT_WORKS}")
    return tree


def _require_same_run(tree: Tree, trained: Tree, source: Path) -> None:
    """Refuses a config.yaml that has been edited since the checkpoint was saved."""
    now, then = flat(json.loads(json.dumps(tree))), flat(trained)
    for key in [*then, *(key for key in now if key.startswith(("env.kwargs.", "curriculum.")))]:
        if not (
            _same(now.get(key), before := then.get(key)) or _may_change(key) or key in _DIGESTS
        ):
            raise InputError(
                f"{source} has {key}={now.get(key)}, but the run was trained with {before}. "
                f"Put that back. {_WHAT_WORKS}"
            )


def _same_stop(saved: Tree, tree: Tree) -> bool:
    """An older run lacks the newer keys, which are null by default."""
    return all(saved["stop"].get(name) == value for name, value in tree["stop"].items())


def _finished(saved: Saved, tree: Tree, notice: Callable[[str], None]) -> Result | None:
    """Returns the run's result, if a resume has nothing to add to it."""
    if saved.checkpoint is None:
        return None
    step, total, summary = saved.checkpoint.step, tree["total_steps"], saved.summary or {}
    if total < min(step, saved.checkpoint.tree.get("total_steps", step)):
        raise InputError(f"total_steps={total} is below the {step:,} steps that the run has taken.")
    if summary.get("status") != "finished" or summary.get("steps") != step:
        return None
    if step >= total:
        key = "total_steps"
    elif (goal := summary.get("ended_by")) in ("return", "score") and _same_stop(saved.tree, tree):
        key = f"stop.at_{goal}"
    else:
        return None
    notice(f"the run has finished at step {step:,}, and stays as it is. To train on, raise {key}")
    return Result(saved.folder, summary.get("eval_return"), summary)


def _announce(saved: Saved, tree: Tree, notice: Callable[[str], None]) -> None:
    if saved.checkpoint is None:
        notice("the run has no checkpoint to resume from, so it starts at step 0")
        return
    before = saved.checkpoint.tree.get("total_steps")
    if before != tree["total_steps"]:
        notice(
            f"total_steps goes from {before:,} to {tree['total_steps']:,}, "
            "and the schedules now follow the new total"
        )
