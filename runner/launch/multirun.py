"""A multirun: composes and checks every job, has a launcher run them, and reads their outcomes."""

import gc
import os
import re
import threading
import traceback
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from runner.config.compose import Composed, compose
from runner.config.hydra_source import hydra_errors
from runner.config.overrides import lines
from runner.config.request import Request
from runner.devices.ranks import launched_ranks
from runner.errors import InputError, RunnerError, first_line
from runner.launch import slurm
from runner.launch.launchers import HydraJobs, Launcher, launcher_of
from runner.logging.wandb import group_of
from runner.notices import Notices, counted, ignore_note, say
from runner.storage.reading import is_run, read_summary
from runner.storage.run_folder import require_free

if TYPE_CHECKING:
    from runner.config.schema import EnvProbes

_FOLDER_KEY = "hydra.sweep.dir"
_interrupted = threading.Event()  # keeps a worker from taking the next job after Ctrl-C


@dataclass(frozen=True)
class MultirunJob:
    """One job as plain data, which a launcher can send to another process."""

    number: int
    label: str  # the overrides in which it differs from the other jobs
    words: list[str]  # the command that would run it alone
    tree: dict[str, Any]
    recipe: str
    folder: Path
    notes: list[str]


@dataclass(frozen=True)
class Outcome:
    job: MultirunJob
    status: str
    summary: dict[str, Any]
    error: str | None


def run_many(requests: Sequence[Request], notices: Notices) -> tuple[Path, list[Outcome]]:
    """Returns the multirun's folder, and each job's outcome."""
    _refuse_unusable_keys(requests[0])
    probes: EnvProbes = {}
    shared = set.intersection(*({*lines(request.typed)} for request in requests))
    jobs, hydra_jobs = [], None
    for number, request in enumerate(requests):
        composed = compose(request, notes := Notices(aloud=False), None, probes, number)
        if hydra_jobs is None:
            hydra_jobs = HydraJobs(composed)
            require_free(hydra_jobs.folder, _FOLDER_KEY)
        folder = hydra_jobs.add(composed)
        require_free(folder, _FOLDER_KEY)
        label = _label(request, shared)
        tree = _checked_tree(composed, notes)
        for key, default in {"group": group_of(hydra_jobs.folder), "name": label or None}.items():
            tree["wandb"][key] = tree["wandb"][key] or default
        words = request.command(lines(request.task_overrides))
        jobs.append(MultirunJob(number, label, words, tree, composed.recipe, folder, notes.notes))
    assert hydra_jobs is not None
    if len({job.folder for job in jobs}) < len(jobs):
        raise InputError("hydra.sweep.subdir gives two jobs one folder. Use ${hydra.job.num}.")
    with hydra_errors():
        launcher = launcher_of(hydra_jobs.config, len(jobs), notices)
    if launcher.parallel:
        count = counted(len(jobs), "job")
        say(f"{count} for the {launcher.name} launcher, in {hydra_jobs.folder}")
        probes = {}  # another machine has its own libraries
    errors = _launch(hydra_jobs, jobs, launcher, probes, notices)
    return hydra_jobs.folder, [_outcome(job, errors.get(job.number)) for job in jobs]


def _refuse_unusable_keys(request: Request) -> None:
    if launched_ranks().count > 1:
        raise InputError("-m does not work under torchrun. Start torchrun once for each job.")
    request.refuse(("hydra.run.",), f"With -m, give the folder as {_FOLDER_KEY}.")
    if request.choices["hydra/launcher"] == "basic":
        request.refuse(("hydra.launcher",), "Add a launcher, as in hydra/launcher=joblib.")
    if (sweeper := request.choices["hydra/sweeper"]) != "basic":
        raise InputError(f"hydra/sweeper={sweeper} has no effect. For a search, use sweep=NAME.")


def _label(request: Request, shared: Set[str]) -> str:
    own = [line.lstrip("+") for line in lines(request.typed) if line not in shared]
    return re.sub(r"='([^'\s]+)'", r"=\1", " ".join(own))  # a path reads better without quotes


def _checked_tree(composed: Composed, notes: Notices) -> dict[str, Any]:
    # These import torch, which an error in composition should not wait for.
    from runner.launch.init_from import initial_policy
    from runner.launch.jobs import plan_run

    # The notes about hardware are left to the machine that runs the job.
    plan, tree = plan_run(composed, notes, plan_notice=ignore_note)
    initial_policy(plan, tree, ignore_note)
    return tree


def _launch(
    hydra_jobs: HydraJobs,
    jobs: Sequence[MultirunJob],
    launcher: Launcher,
    probes: "EnvProbes",
    notices: Notices,
) -> dict[int, str | None]:
    """Returns the jobs' errors by number. After a worker's death, it launches the rest again."""
    errors: dict[int, str | None] = {}
    rounds = [list(jobs)]
    while rounds:
        wanted = {job.number: job for job in rounds.pop(0)}
        started = {number for number, job in wanted.items() if is_run(job.folder)}
        task = partial(_run_job, wanted, started, launcher, probes, Path.cwd())
        try:
            with launcher.letting_jobs_save([job.folder for job in wanted.values()]):
                errors |= {number: error for number, error in hydra_jobs.launch(task) if error}
        except Exception as error:  # the launcher's, since a job returns its own errors
            problem = f"the {launcher.name} launcher has failed: {first_line(error)}"
            if not any(is_run(job.folder) for job in jobs) and not launcher.submitted():
                raise RunnerError(problem) from None
            notices(problem)
            launcher.wait()
            if launcher.name == "joblib":
                rounds += _rounds_after_a_death(list(wanted.values()), notices)
    return errors


def _rounds_after_a_death(jobs: Sequence[MultirunJob], notices: Notices) -> list[list[MultirunJob]]:
    """When one worker dies, joblib ends all its workers and does not say which one died."""
    waiting = [job for job in jobs if not is_run(job.folder)]
    cut_off = [job for job in jobs if is_run(job.folder) and not read_summary(job.folder)]
    rounds = [waiting] if 0 < len(waiting) < len(jobs) else []
    if len(cut_off) > 1:
        numbers = ", ".join(str(job.number) for job in cut_off)
        notices(f"jobs {numbers} were cut off together, so each is resumed alone")
        rounds += [[job] for job in cut_off]
    return rounds


def _run_job(
    jobs: Mapping[int, MultirunJob],
    started: Set[int],
    launcher: Launcher,
    probes: "EnvProbes",
    working_folder: Path,
    _: DictConfig,
) -> tuple[int, str | None]:
    """The launcher calls this once for each job. Returns the job's number and its error."""
    hydra = HydraConfig.get()
    if not (job := jobs.get(hydra.job.num)) or _interrupted.is_set():
        return hydra.job.num, None
    try:
        if not hydra.job.chdir and working_folder.is_dir():
            os.chdir(working_folder)  # so that relative paths mean the same in a worker
        if not is_run(job.folder):
            _train(job, launcher, probes)
        elif job.number in started or slurm.requeued():  # but not when Ray retries after a crash
            _resume(job)
    except KeyboardInterrupt:
        if (launcher.at_once or 1) > 1:
            _interrupted.set()
        raise
    except RunnerError as error:
        return job.number, str(error)
    except Exception as error:  # such as a bug in the user's env or policy
        say(traceback.format_exc().rstrip(), stderr=True)
        return job.number, repr(error)
    return job.number, None


def _train(job: MultirunJob, launcher: Launcher, probes: "EnvProbes") -> None:
    from runner.config.schema import check_run
    from runner.launch.jobs import run_in
    from runner.training.preflight import make_plan

    gc.collect()  # reference cycles may still hold the last job's buffers
    notices = Notices()
    config = check_run(job.tree, ignore_note, None, probes).config
    if config.threads == "auto" and launcher.threads:
        config = replace(config, threads=launcher.threads)
    one_line = launcher.parallel and config.log.console == "auto"
    if one_line:  # several live views would draw over each other
        config = replace(config, log=replace(config.log, console="quiet"))
    if config.log.console != "quiet":
        say(f"\njob {job.number}: {job.label}".rstrip(": "))
    for text in job.notes:
        notices(text)
    run_in(job.folder, make_plan(config, notices), job.tree, job.recipe, job.words, notices)
    if one_line:
        say(f"job {job.number} has finished: {job.label}".rstrip(": "))


def _resume(job: MultirunJob) -> None:
    from runner.launch.resume import resume_one

    notices = Notices()
    notices(f"job {job.number} was cut off, so it resumes {job.folder}")
    # Imports are allowed, since the command itself names the run's code.
    resume_one(job.folder, (), True, notices=notices)


def _outcome(job: MultirunJob, error: str | None) -> Outcome:
    """Reads the outcome from the job's folder, which outlasts a process that dies."""
    summary = read_summary(job.folder) or {}
    if error:
        return Outcome(job, "failed", summary, error)
    if summary:
        return Outcome(job, summary["status"], summary, summary["error"])
    if is_run(job.folder):
        return Outcome(job, "unfinished", {}, f"its process has died; see {job.folder}")
    return Outcome(job, "not begun", {}, "its process has ended before the run began")
