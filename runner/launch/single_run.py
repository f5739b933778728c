"""Starts one run through Hydra, once all that could be wrong with it has been checked."""

import glob
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra._internal.callbacks import Callbacks
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobStatus, run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from runner.config.compose import (
    CONFIG_NAME,
    hydra_instance,
    parse,
    task_tree,
    user_errors,
)
from runner.config.groups import check_own_folder
from runner.config.recipes import compose_run
from runner.config.source import placing_keys
from runner.devices.ranks import ALONE, Ranks, launched_ranks
from runner.errors import InputError
from runner.launch import slurm
from runner.notices import Notices
from runner.storage.run_folder import claimed
from runner.training.result import Result

if TYPE_CHECKING:
    from runner.envs.batch import Factory
    from runner.training.loop import Callback
    from runner.training.preflight import Plan


_NOW = re.compile(r"\$\{now:([^}]*)\}")
_ANY = "\ue000"  # stands for a glob's *, in a path that may hold a * of its own


def _plan(
    config: DictConfig,
    notices: Callable[[str], None],
    ranks: Ranks = ALONE,
    factory: "Factory | None" = None,
) -> "tuple[Plan, dict[str, Any]]":
    # These import torch, which an error in composition should not wait for.
    from runner.config.schema import check_run
    from runner.training.preflight import make_plan

    with placing_keys(config):
        checked = check_run(task_tree(config), notices, factory)
    return make_plan(checked.config, notices, ranks), checked.tree


def refuse(overrides: Sequence[Override], prefix: str, advice: str) -> None:
    for override in overrides:
        if override.key_or_group.startswith(prefix):
            raise InputError(f"{override.key_or_group} would have no effect. {advice}")


def command_words(words: Sequence[str], own: Path | None) -> list[str]:
    return [*(["--config-dir", str(own)] if own else []), *words]


def _requeued_run(config: DictConfig, words: Sequence[str]) -> Path | None:
    """Looks wherever hydra.run.dir has led at any time."""
    config = deepcopy(config)
    with user_errors():
        raw: Any = OmegaConf.to_container(config.hydra.run)
        config.hydra.run.dir = _NOW.sub(lambda now: re.sub("%.", _ANY, now[1]), str(raw["dir"]))
        pattern = re.sub(f"{_ANY}+", "*", glob.escape(str(config.hydra.run.dir)))
    return slurm.earlier_run(map(Path, glob.glob(pattern)), words)  # noqa: PTH207


def run_one(
    words: Sequence[str],
    own: Path | None = None,
    callback: "Callback | None" = None,
    factory: "Factory | None" = None,
) -> Result:
    """`own` is the user's config folder."""
    ranks = launched_ranks()
    notices = Notices(aloud=ranks.leads)
    if own:
        check_own_folder(own, notices)
    with hydra_instance(own) as hydra:
        overrides = parse(words, hydra)
        for prefix in ("hydra.sweep", "hydra.launcher", "hydra/sweeper", "hydra/launcher"):
            refuse(overrides, prefix, "It is for -m; a single run's folder is hydra.run.dir.")
        config = compose_run(hydra, overrides, notices, factory)
    if config.hydra.mode is RunMode.MULTIRUN:
        raise InputError("hydra.mode=MULTIRUN is not read. Use `python -m runner -m ...`.")
    words = command_words(words, own)
    plan, tree = _plan(config, notices, ranks, factory)
    from runner.devices.group import Group
    from runner.launch.jobs import new_job, require_one_config
    from runner.launch.resume import resume_one
    from runner.training.run import run

    with user_errors():
        callbacks, wanted = Callbacks(config), Path(config.hydra.run.dir)
    group = Group(ranks, plan.config.rank_timeout)
    require_one_config(group, tree)
    if earlier := group.from_leader(lambda: slurm.requeued() and _requeued_run(config, words)):
        notices(f"Slurm has requeued this job, so it resumes {earlier}")
        # The command itself names whatever code the run does.
        return resume_one(earlier, (), True, callback, factory, notices)
    with ExitStack() as held:

        def claim(tree: dict[str, Any]) -> Path:
            folder = held.enter_context(claimed(wanted, tree, notices))
            slurm.leave_mark(folder, words)
            return folder

        ours = new_job(plan, tree, words, claim, notices, group)
        if not ranks.leads:  # Hydra would make a folder for it
            return run(plan, ours, notices, group, callback)
        callbacks.on_run_start(config=config, config_name=CONFIG_NAME)
        job = run_job(
            lambda _: run(plan, ours, notices, group, callback),
            config,
            job_dir_key="hydra.run.dir",
            job_subdir_key=None,
            hydra_context=HydraContext(hydra.config_loader, callbacks),
            configure_logging=False,
        )
    callbacks.on_run_end(config=config, config_name=CONFIG_NAME, job_return=job)
    if job.status is JobStatus.FAILED:
        raise job._return_value  # the public property would print a line of its own first
    result: Result = job.return_value
    return result
