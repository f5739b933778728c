"""What a new run and a resumed one share on their way from a checked config to a job."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from runner.config.stored import outside_code
from runner.devices.group import Group
from runner.devices.ranks import Ranks
from runner.envs.batch import FACTORY
from runner.errors import InputError
from runner.notices import Notices, runner_line, shell_line
from runner.storage.run_folder import claimed
from runner.training.init_from import initial_policy
from runner.training.job import Job
from runner.training.loop import Callback
from runner.training.preflight import Plan
from runner.training.result import Result
from runner.training.run import run

Tree = dict[str, Any]

# The keys that choose hardware may differ from machine to machine.
_SHARED_BY_RANKS = (
    *("seed", "total_steps", "init_from", "overlap"),
    *("env", "algo", "policy", "log", "eval", "checkpoint", "stop"),
)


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
    # On several nodes, the user has options of their own by which those find each other.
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
    words: Sequence[str],
    claim: Callable[[Tree], Path],
    notice: Callable[[str], None],
    group: Group,
) -> Job:
    """`claim` makes the folder for a config. The leader calls it, once nothing can be refused."""
    if initial := group.from_leader(lambda: initial_policy(plan, tree, notice)):
        tree = tree | {"init_from": str(initial.path.absolute())}
    folder = group.from_leader(lambda: claim(tree))
    return Job(
        folder,
        tree,
        command(words, plan.ranks),
        resume_command(folder, tree, plan.ranks),
        initial=initial,
    )


def run_in(
    folder: Path,
    plan: Plan,
    tree: Tree,
    words: Sequence[str],
    notices: Notices,
    callback: Callback | None = None,
) -> Result:
    """One of the runs of a multirun or a sweep, which has one rank."""
    with ExitStack() as held:

        def claim(tree: Tree) -> Path:
            return held.enter_context(claimed(folder, tree, notices, "hydra.sweep.dir"))

        job = new_job(plan, tree, words, claim, notices, group := Group())
        return run(plan, job, notices, group, callback)
