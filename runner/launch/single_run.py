"""Starts one run: composes its config, checks it, claims a folder, and trains under Hydra."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.utils import JobStatus, run_job
from hydra.types import HydraContext
from omegaconf import DictConfig

from runner.config.compose import compose
from runner.config.hydra_internals import Callbacks
from runner.config.hydra_source import HYDRA_LOCK, ROOT_CONFIG, hydra_errors
from runner.config.request import Request
from runner.devices.ranks import launched_ranks
from runner.launch import slurm
from runner.notices import Notices
from runner.storage.run_folder import claimed
from runner.training.result import Result

if TYPE_CHECKING:
    from runner.envs.batch import Factory
    from runner.training.loop import Callback

_MULTIRUN_KEYS = ("hydra.sweep", "hydra.launcher", "hydra/sweeper", "hydra/launcher")


def run_one(
    request: Request,
    notices: Notices,
    callback: "Callback | None" = None,
    factory: "Factory | None" = None,
) -> Result:
    request.refuse(_MULTIRUN_KEYS, "It is for -m; a single run's folder is hydra.run.dir.")
    composed = compose(request, notices, factory)

    # These import torch, which an error in composition should not wait for.
    from runner.devices.group import Group
    from runner.launch.jobs import new_job, plan_run, require_one_config
    from runner.launch.resume import resume_one
    from runner.training.run import run

    config, words, ranks = composed.config, request.command(request.words), launched_ranks()
    plan, tree = plan_run(composed, notices, ranks)
    with hydra_errors():
        callbacks, run_dir = Callbacks(config), Path(config.hydra.run.dir)
    group = Group(ranks, plan.config.rank_timeout)
    require_one_config(group, tree)
    if earlier := group.from_leader(lambda: slurm.earlier_folder(config, "hydra.run.dir", words)):
        notices(f"Slurm has requeued this job, so it resumes {earlier}")
        # Imports are allowed, since the command itself names the run's code.
        return resume_one(earlier, (), True, callback, factory, notices)
    with ExitStack() as stack:

        def claim(tree: dict[str, Any]) -> Path:
            folder = stack.enter_context(claimed(run_dir, tree, notices))
            slurm.leave_mark(folder, words)
            return folder

        job = new_job(plan, tree, composed.recipe, words, claim, notices, group)
        if not ranks.leads:  # Hydra would make a folder for each rank
            return run(plan, job, notices, group, callback)
        context = HydraContext(request.loader, callbacks)
        return _as_hydra_job(lambda: run(plan, job, notices, group, callback), config, context)


def _as_hydra_job(train: Callable[[], Result], config: DictConfig, context: HydraContext) -> Result:
    """Trains inside Hydra's job, so that Hydra's callbacks and `hydra.job` keys apply."""

    def task(_: DictConfig) -> Result:
        HYDRA_LOCK.release()  # other threads may start their runs meanwhile
        try:
            return train()
        finally:
            HYDRA_LOCK.acquire()

    context.callbacks.on_run_start(config=config, config_name=ROOT_CONFIG)
    with HYDRA_LOCK:
        returned = run_job(task, config, "hydra.run.dir", None, context, configure_logging=False)
    context.callbacks.on_run_end(config=config, config_name=ROOT_CONFIG, job_return=returned)
    if returned.status is JobStatus.FAILED:
        raise returned._return_value  # the public property would print a line of its own first
    result: Result = returned.return_value
    return result
