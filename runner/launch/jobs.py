"""The steps from a composed config to a job, which runs, multiruns, sweeps and resumes share."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from runner import reuse
from runner.config.compose import Composed
from runner.config.overrides import written
from runner.config.saved import outside_code
from runner.config.schema import Checked
from runner.config.trees import Tree, with_values
from runner.devices.group import Group
from runner.devices.ranks import ALONE, Ranks
from runner.envs.batch import FACTORY
from runner.errors import ConflictError, InputError
from runner.launch.init_from import initial_policy
from runner.notices import Notices, runner_line, shell_line
from runner.self_play.config import with_absolute_paths
from runner.storage.run_folder import claimed
from runner.training.job import Job
from runner.training.loop import Callback
from runner.training.preflight import Plan, make_plan
from runner.training.result import Result
from runner.training.run import run
from runner.training.run_config import RunConfig

# The keys that choose hardware may differ from machine to machine.
_SHARED_BY_RANKS = (
    *("seed", "total_steps", "init_from", "overlap", "self_play", "opponents"),
    *("env", "curriculum", "algo", "policy", "log", "eval", "score", "checkpoint", "stop"),
)


def plan_run(
    composed: Composed,
    notice: Callable[[str], None],
    ranks: Ranks = ALONE,
    plan_notice: Callable[[str], None] | None = None,
) -> tuple[Plan, Tree]:
    """Checks a config against its env and the machine. Returns the plan and the tree to save."""

    def check(tree: Tree) -> Checked[RunConfig]:
        return replace(composed, tree=tree).check(notice)

    is_users = composed.request.user_has_set
    return plan_tree(
        composed.tree, check, is_users, notice, plan_notice or notice, ranks, composed.on_device
    )


def plan_tree(
    tree: Tree,
    check: Callable[[Tree], Checked[RunConfig]],
    user_has_set: Callable[[str], bool],
    notice: Callable[[str], None],
    plan_notice: Callable[[str], None],
    ranks: Ranks = ALONE,
    on_device: Callable[[str], tuple[str, Tree] | None] = lambda kind: None,
) -> tuple[Plan, Tree]:
    """Chooses the device under the plain recipe, and only then applies that device's own.

    `on_device` returns the name and the tree of that recipe, if there is one.
    """

    def adapted(tree: Tree, kind: str | None = None) -> tuple[Plan, Tree]:
        plan = partial(make_plan, notice=plan_notice, ranks=ranks, keep_device=kind)
        return _adapted(tree, check, plan, user_has_set, notice)

    plan, tree = adapted(tree)
    kind = plan.options[0].learner.device.type
    # Ranks may differ in hardware, and must not differ in config.
    if ranks.count > 1 or not (own := on_device(kind)):
        return plan, tree
    plan_notice(f"on {kind}, the run takes recipe={own[0]}")
    plan, tree = adapted(own[1], kind)
    return replace(plan, recipe=own[0]), tree


def _adapted(
    tree: Tree,
    check: Callable[[Tree], Checked[RunConfig]],
    plan: Callable[[RunConfig], Plan],
    user_has_set: Callable[[str], bool],
    notice: Callable[[str], None],
) -> tuple[Plan, Tree]:
    """A value of the recipe's that conflicts with one of the user's gives way, with a note."""
    adapted = set()
    while True:
        checked = check(tree)
        try:
            return plan(checked.config), checked.tree
        except ConflictError as conflict:
            free = [key for key in conflict.remedies if not user_has_set(key)]
            if not free or (remedy := (free[0], repr(conflict.remedies[free[0]]))) in adapted:
                raise
            adapted.add(remedy)
            key, value = free[0], conflict.remedies[free[0]]
            reason = str(conflict).partition(". ")[0]
            notice(f"{reason}. You did not set {key}, so it becomes {written(value)}")
            tree = with_values(checked.tree, {key: value})


def gpus_to_share(plan: Plan) -> int:
    """Returns the number of GPUs that workers can take in turn, or 0."""
    shared = plan.options[0].learner.device.type == "cuda" and ":" not in plan.config.device.name
    return torch.cuda.device_count() * shared


def kind_of(tree: Tree, threads: object) -> str:
    """Jobs of one kind share their checks. They differ only in their seed and their W&B name."""
    return repr((tree | {"seed": None, "wandb": None}, threads))


def require_one_config(group: Group, own: Tree) -> None:
    trees = group.gather(own)
    for rank, tree in enumerate(trees):
        if keys := [key for key in _SHARED_BY_RANKS if tree[key] != trees[0][key]]:
            raise InputError(
                f"rank {rank} and rank 0 differ in {keys[0]}. Give all the same overrides."
            )


def command(words: Sequence[str], ranks: Ranks) -> str:
    if ranks.count == 1:
        return runner_line(*words)
    # On several nodes, the user adds the options by which the nodes find each other.
    layout = "..." if ranks.count > ranks.local_count else f"--nproc-per-node={ranks.count}"
    return shell_line(["torchrun", layout, "-m", "runner", *words])


def resume_command(folder: Path, tree: Tree, ranks: Ranks) -> str:
    imports = any(outside_code(tree))
    if tree["env"].get("id") == FACTORY:
        return f"runner.resume({str(folder)!r}, env=FUNCTION{', allow_import=True' * imports})"
    return command(["resume", str(folder), *["--allow-import"] * imports], ranks)


def new_job(
    plan: Plan,
    tree: Tree,
    recipe: str | None,
    words: Sequence[str],
    claim: Callable[[Tree], Path],
    notice: Callable[[str], None],
    group: Group,
) -> Job:
    """`claim` makes the run's folder. Rank 0 calls it last, once all checks have passed."""
    if initial := group.from_leader(lambda: initial_policy(plan, tree, notice)):
        tree = tree | {"init_from": str(initial.path.absolute())}
    tree = tree | {"opponents": with_absolute_paths(tree["opponents"])}
    folder = group.from_leader(lambda: claim(tree))
    return Job(
        folder,
        tree,
        command(words, plan.ranks),
        resume_command(folder, tree, plan.ranks),
        recipe=plan.recipe or recipe,
        initial=initial,
    )


def run_in(
    folder: Path,
    plan: Plan,
    tree: Tree,
    recipe: str | None,
    words: Sequence[str],
    notices: Notices,
    callback: Callback | None = None,
) -> Result:
    """Trains one job of a multirun, or one trial of a sweep, on a single rank."""
    with reuse.among(kind_of(tree, plan.config.threads)), ExitStack() as stack:

        def claim(tree: Tree) -> Path:
            return stack.enter_context(
                claimed(folder, tree, notices, "hydra.sweep.dir", plan.recipe or recipe)
            )

        job = new_job(plan, tree, recipe, words, claim, notices, group := Group())
        return run(plan, job, notices, group, callback)
