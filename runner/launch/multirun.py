"""Hydra's multirun: every job is composed and checked here, and then a launcher runs them."""

import gc
import os
import threading
import traceback
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict

from runner.config.compose import (
    CONFIG_NAME,
    compose,
    hydra_instance,
    lines,
    parse,
    task_tree,
    user_errors,
)
from runner.config.groups import check_own_folder
from runner.config.recipes import compose_run
from runner.config.rerun import quoted
from runner.config.source import placing_keys
from runner.devices.ranks import launched_ranks
from runner.errors import InputError, RunnerError
from runner.launch import slurm
from runner.launch.launchers import Launcher, launcher_of, require_launcher
from runner.launch.single_run import command_words, refuse
from runner.logging.wandb import group_of
from runner.notices import Notices, counted, say, unsaid
from runner.storage.reading import is_run, read_summary
from runner.storage.run_folder import require_free

_FOLDER_KEY = "hydra.sweep.dir"
_interrupted = threading.Event()  # in a worker, which would take the next job from its queue


@dataclass(frozen=True)
class Job:
    """Plain data, since a launcher sends it to another process."""

    number: int
    label: str  # the overrides in which it differs from the others
    words: list[str]
    tree: dict[str, Any]
    folder: Path
    notes: list[str]


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: str
    summary: dict[str, Any]
    error: str | None


def run_many(words: Sequence[str], own: Path | None = None) -> tuple[Path, list[Outcome]]:
    """Returns the multirun's folder, and each job's outcome."""
    if launched_ranks().count > 1:
        raise InputError("-m does not work under torchrun. Start torchrun once for each job.")
    notices = Notices()
    if own:
        check_own_folder(own, notices)
    with hydra_instance(own) as hydra:
        overrides = parse(words, hydra)
        refuse(overrides, "hydra.sweeper.params", "Give the values as KEY=A,B.")
        refuse(overrides, "hydra/sweeper", "For a search, use sweep=NAME.")
        require_launcher(overrides, hydra.config_loader.get_group_options("hydra/launcher"))
        whole = compose(hydra, overrides, RunMode.MULTIRUN)
        refuse(overrides, "hydra.run.", f"With -m, give the folder as {_FOLDER_KEY}.")
        with user_errors():
            require_free(folder := Path(whole.hydra.sweep.dir), _FOLDER_KEY)
        jobs = _checked_jobs(hydra, overrides, folder := folder.absolute(), own)
        with user_errors():
            launcher = launcher_of(whole, len(jobs), notices)
        # The same folder for a worker that starts at another time, or in another place.
        settled = [*lines(overrides), f"{_FOLDER_KEY}={quoted(_literal(folder))}"]
        if launcher.parallel:
            say(f"{counted(len(jobs), 'job')} for the {launcher.name} launcher, in {folder}")
        errors = _launch(hydra, settled, jobs, launcher, notices)
    return folder, [_outcome(job, errors.get(job.number)) for job in jobs]


def _literal(folder: Path) -> str:
    return folder.as_posix().replace("${", "\\${")


def _checked_jobs(
    hydra: Hydra, overrides: Sequence[Override], folder: Path, own: Path | None
) -> list[Job]:
    with user_errors():
        combinations = BasicSweeper.split_arguments(list(overrides), None)[0]
    if not combinations:
        raise InputError("-m has no job to run: a range or glob in the overrides is empty.")
    shared, jobs = set.intersection(*map(set, combinations)), []
    for number, words in enumerate(combinations):
        config = compose_run(hydra, parse(words, hydra), notes := Notices(aloud=False))
        with user_errors(), open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
            place = folder / str(config.hydra.sweep.subdir)
        label = " ".join(word.lstrip("+") for word in words if word not in shared)
        tree = task_tree(config)
        with placing_keys(config):
            _check(tree)
        require_free(place, _FOLDER_KEY)
        for key, default in {"group": group_of(folder), "name": label or None}.items():
            tree["wandb"][key] = tree["wandb"][key] or default
        alone = command_words(
            [word for word in words if not word.lstrip("+~").startswith("hydra")], own
        )
        jobs.append(Job(number, label, alone, tree, place, notes.said))
    if len({job.folder for job in jobs}) < len(jobs):
        raise InputError("hydra.sweep.subdir gives two jobs one folder. Use ${hydra.job.num}.")
    return jobs


def _check(tree: dict[str, Any]) -> None:
    # These import torch, which an error in composition should not wait for.
    from runner.config.schema import check_run
    from runner.training.init_from import initial_policy
    from runner.training.preflight import make_plan

    checked = check_run(tree, unsaid)
    initial_policy(make_plan(checked.config, unsaid), checked.tree, unsaid)


def _launch(
    hydra: Hydra, words: list[str], jobs: Sequence[Job], launcher: Launcher, notices: Notices
) -> dict[int, str | None]:
    """Returns the errors of the jobs, by number."""
    errors: dict[int, str | None] = {}
    rounds = [list(jobs)]
    while rounds:
        wanted = {job.number: job for job in rounds.pop(0)}
        again = {number for number, job in wanted.items() if is_run(job.folder)}
        task = partial(_perform, wanted, again, launcher, Path.cwd())
        try:
            with launcher.letting_jobs_save([job.folder for job in wanted.values()]):
                batches = hydra.multirun(CONFIG_NAME, task, words)
            for batch in batches:
                errors |= {n: error for n, error in (done.return_value for done in batch) if error}
        except Exception as error:  # a job's own errors are returned, so this is none of those
            told = str(error).strip().partition("\n")[0]
            problem = f"the {launcher.name} launcher has failed: {type(error).__name__}: {told}"
            if not any(is_run(job.folder) for job in jobs) and not launcher.submitted():
                raise RunnerError(problem) from None
            notices(problem)
            launcher.wait()
            if launcher.name == "joblib":
                rounds += _rounds_after_a_death(list(wanted.values()), notices)
    return errors


def _rounds_after_a_death(jobs: Sequence[Job], notices: Notices) -> list[list[Job]]:
    """joblib ends all its workers and its queue with one that dies, and does not say which."""
    waiting = [job for job in jobs if not is_run(job.folder)]
    cut = [job for job in jobs if is_run(job.folder) and not read_summary(job.folder)]
    rounds = [waiting] if 0 < len(waiting) < len(jobs) else []
    if len(cut) > 1:
        numbers = ", ".join(str(job.number) for job in cut)
        notices(f"jobs {numbers} were cut off together, so each is resumed alone")
        rounds += [[job] for job in cut]
    return rounds


def _perform(
    jobs: Mapping[int, Job], again: Set[int], launcher: Launcher, home: Path, _: DictConfig
) -> tuple[int, str | None]:
    """In the launcher's process for one job. Hydra's config would lack a recipe that was found."""
    hydra = HydraConfig.get()
    if not (job := jobs.get(hydra.job.num)) or _interrupted.is_set():
        return hydra.job.num, None
    try:
        if not hydra.job.chdir and home.is_dir():
            os.chdir(home)  # where relative paths lead from
        if not is_run(job.folder):
            _train(job, launcher)
        elif job.number in again or slurm.requeued():  # not on Ray's retry of one that crashed
            _resume(job)
    except KeyboardInterrupt:
        if (launcher.at_once or 1) > 1:
            _interrupted.set()
        raise
    except RunnerError as error:
        return job.number, str(error)
    except Exception as error:  # as from the user's own env or policy
        say(traceback.format_exc().rstrip(), stderr=True)
        return job.number, repr(error)
    return job.number, None


def _train(job: Job, launcher: Launcher) -> None:
    from runner.config.schema import check_run
    from runner.launch.jobs import run_in
    from runner.training.preflight import make_plan

    gc.collect()  # the last job's buffers, which cycles may hold
    notices = Notices()
    checked = check_run(job.tree, early := Notices(aloud=False))
    config, brief = checked.config, launcher.parallel and checked.config.log.console == "auto"
    if config.threads == "auto" and launcher.threads:
        config = replace(config, threads=launcher.threads)
    if brief:  # several live views would draw over each other
        config = replace(config, log=replace(config.log, console="quiet"))
    if config.log.console != "quiet":
        say(f"\njob {job.number}: {job.label}".rstrip(": "))
    for text in (*job.notes, *early.said):
        notices(text)
    run_in(job.folder, make_plan(config, notices), checked.tree, job.words, notices)
    if brief:
        say(f"job {job.number} has finished: {job.label}".rstrip(": "))


def _resume(job: Job) -> None:
    from runner.launch.resume import resume_one

    (notices := Notices())(f"job {job.number} was cut off, so it resumes {job.folder}")
    # The command itself names whatever code the run does.
    resume_one(job.folder, (), True, notices=notices)


def _outcome(job: Job, error: str | None) -> Outcome:
    """From the folder, which outlasts a process that dies."""
    summary = read_summary(job.folder) or {}
    if error or summary:
        return Outcome(
            job, "failed" if error else summary["status"], summary, error or summary["error"]
        )
    if is_run(job.folder):
        return Outcome(job, "unfinished", {}, f"its process has died; see {job.folder}")
    return Outcome(job, "not begun", {}, "its process has ended before the run began")
