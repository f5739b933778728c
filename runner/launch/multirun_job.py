"""Runs one job of a multirun, in a worker: from the start, or from its last checkpoint."""

import functools
import gc
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml
from hydra.conf import HydraConf
from hydra.core.utils import JobStatus, run_job
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from runner import reuse
from runner.config.compose import name_overrides
from runner.config.hydra_internals import Callbacks
from runner.config.hydra_source import config_loader, escaped
from runner.config.overrides import parse
from runner.config.schema import Checked, EnvProbes, check_run
from runner.config.trees import Tree, any_within, with_values
from runner.errors import InputError, RunnerError
from runner.launch.job_list import TRACEBACK, Base, Entry, write_error
from runner.launch.jobs import kind_of, plan_tree, run_in
from runner.launch.resume import resume_one
from runner.launch.supervisor import Order, Reply
from runner.launch.user_code import code_digests, differing
from runner.launch.workers import Note, tell_parent
from runner.notices import Notices, say
from runner.storage.reading import ERROR, is_run
from runner.training.preflight import Plan
from runner.training.run_config import RunConfig

_probes: EnvProbes = {}
# A worker keeps the modules that it has imported, so an edit does not reach it after that.
_first_read = functools.cache(Path.read_bytes)


class _ForwardedNotices(Notices):
    def __call__(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            tell_parent(Note(text))


def carry_out(order: Order) -> Reply:
    gc.collect()  # reference cycles may still hold the last job's buffers
    folder = order.folder
    try:
        for name in (ERROR, TRACEBACK):
            (folder / name).unlink(missing_ok=True)
        _train(order, _ForwardedNotices())
    except KeyboardInterrupt:
        return Reply(stopped=True)
    except RunnerError as error:
        write_error(folder, str(error))
        return Reply(str(error))
    except (Exception, SystemExit) as error:  # such as a bug in the user's env or policy
        write_error(folder, repr(error))
        with suppress(OSError):
            (folder / TRACEBACK).write_text(traceback.format_exc(), "utf-8", "replace")
        return Reply(repr(error), traceback.format_exc().rstrip())
    return Reply()


def plan_job(
    tree: Tree,
    job: Entry,
    base: Base,
    probes: EnvProbes,
    notice: Callable[[str], None],
    adjust: Callable[[RunConfig], RunConfig] = lambda config: config,
) -> tuple[Plan, Tree]:
    def check(tree: Tree) -> Checked[RunConfig]:
        checked = check_run(tree, notice, None, probes)
        return replace(checked, config=adjust(checked.config))

    def on_device(kind: str) -> tuple[str, Tree] | None:
        if kind not in base.device_recipes:
            return None
        name, text = base.device_recipes[kind]
        own = yaml.safe_load(text)
        return name, with_values(own | {"wandb": tree["wandb"]}, job.values)

    is_users = functools.partial(any_within, keys=base.user_keys)
    return plan_tree(tree, check, is_users, notice, notice, on_device=on_device)


def _train(order: Order, notices: Notices) -> None:
    job, base, tree = order.job, order.base, order.tree

    def adjust(config: RunConfig) -> RunConfig:
        threads = order.threads if config.threads == "auto" else config.threads
        # Several live views would draw over each other.
        console = "plain" if config.log.console == "plain" else "quiet"
        return replace(config, threads=threads, log=replace(config.log, console=console))  # type: ignore[arg-type]

    with reuse.among(kind_of(tree, order.threads)):
        if base.code:
            _compare_code(order, notices)
        if tree["log"]["console"] == "plain":
            say(f"\njob {job.number}: {job.label}".rstrip(": "))
        if is_run(order.folder):
            # Imports are allowed, since the command has named the code or has allowed it.
            train = functools.partial(
                resume_one, order.folder, (), True, None, None, notices, adjust
            )
        else:
            for text in base.notes:
                notices(text)
            plan, tree = plan_job(tree, job, base, _probes, notices, adjust)
            train = functools.partial(
                run_in, order.folder, plan, tree, base.recipe, order.command, notices
            )
        _as_hydra_job(train, order, tree) if base.hydra else train()


def _compare_code(order: Order, notice: Callable[[str], None]) -> None:
    now = reuse.once("code", lambda: code_digests(order.tree, _first_read))
    if not (names := differing(order.base.code, now)):
        return
    if order.is_experiment:
        raise InputError(
            f"the code of {names} has changed since the experiment began. "
            "Run the experiment's file again."
        )
    notice(f"the code of {names} has changed, so earlier jobs of this multirun ran other code")


def _as_hydra_job(train: Callable[[], object], order: Order, tree: Tree) -> None:
    """Trains inside Hydra's job, so that Hydra's callbacks and `hydra.job` keys apply."""
    assert order.base.hydra is not None
    loader = config_loader(None)
    config = _hydra_config(order.base.hydra | escaped(tree))
    config.hydra.sweep.dir = escaped(str(order.multirun_folder))
    config.hydra.sweep.subdir = escaped(order.job.folder)
    config.hydra.job.id = config.hydra.job.num = order.job.number
    name_overrides(config, parse(order.job.words))
    context = HydraContext(loader, Callbacks(config))
    returned = run_job(lambda _: train(), config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
    if returned.status is JobStatus.FAILED:
        raise returned._return_value  # the public property would print a line of its own first


def _hydra_config(tree: Tree) -> DictConfig:
    config = OmegaConf.create(tree | {"hydra": None})
    config.hydra = OmegaConf.structured(HydraConf)  # Hydra insists on this type
    with open_dict(config.hydra):
        config.hydra.merge_with(tree["hydra"])
    return config
