"""Reads the jobs of a multirun, including those that have crashed or have not started."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from runner.analysis.many_configs import read_config
from runner.analysis.runs import Run, read_run, unstarted_run
from runner.config.trees import Tree
from runner.errors import InputError
from runner.notices import ignore_note
from runner.storage.reading import folders_in, is_run, read_error
from runner.storage.run_folder import JOB_LIST

if TYPE_CHECKING:
    from runner.launch.job_list import Entry, JobList


def _job_list(multirun: Path) -> "JobList":
    from runner.launch.job_list import read_job_list  # late, since it imports Hydra

    return read_job_list(multirun, ignore_note)


def folders_of_jobs(multirun: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    """Lists every job, and then whatever else is `wanted` in the multirun's folder."""
    found: list[Path] = []
    with suppress(InputError):  # a damaged list must not hide the runs
        listed = (multirun / job.folder for job in _job_list(multirun).jobs)
        found += [folder for folder in listed if multirun in folder.parents]
    with suppress(*([InputError] if found else [])):
        found += folders_in(multirun, wanted)
    return found


class JobReader:
    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice, self._unstarted_configs = notice, cache(_unstarted_configs)

    def __call__(self, folder: Path, name: str) -> Run:
        if is_run(folder):
            run = read_run(folder, name, self._notice)
        else:
            multirun = next(parent for parent in folder.parents if (parent / JOB_LIST).is_file())
            run = unstarted_run(folder, name, self._unstarted_configs(multirun)[folder])
        return run if run.status == "finished" else run.with_error(read_error(folder))


def _unstarted_configs(multirun: Path) -> dict[Path, Tree]:
    """A job takes the saved config of one that differs only in its seed, to be in the same arm."""

    def arm(job: "Entry") -> str:
        return repr((job.base, job.values | {"seed": None, "wandb": None}))

    listed, configs = _job_list(multirun), {}
    started = {arm(job): job.folder for job in listed.jobs if is_run(multirun / job.folder)}
    for job in listed.jobs:
        if not is_run(folder := multirun / job.folder):
            own, other = listed.tree_of(job), started.get(arm(job))
            configs[folder] = (
                read_config(multirun / other)[0] | {"seed": own["seed"]} if other else own
            )
    return configs
