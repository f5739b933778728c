"""Finds the runs below the user's paths, and sorts them into sets that can be compared."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runner.analysis.jobs import JobReader, folders_of_jobs
from runner.analysis.runs import Arms, Run, inferred_arms, read_run
from runner.errors import InputError
from runner.storage.reading import SWEEP_SUMMARY, folders_in, is_run
from runner.storage.run_folder import CONFIG, JOB_LIST, require_readable_version

EXPERIMENT = "experiment.json"


@dataclass(frozen=True)
class RunSet:
    """An experiment, or the other runs on some envs. Every env has the same arms."""

    name: str  # of the experiment, or empty
    envs: dict[str, Arms]
    report: dict[str, Any] = field(default_factory=dict)  # the experiment's settings

    @property
    def arms(self) -> list[str]:
        return list(next(iter(self.envs.values())))

    @property
    def runs(self) -> list[Run]:
        return [run for arms in self.envs.values() for runs in arms.values() for run in runs]


@dataclass(frozen=True)
class _Job:
    arm: str
    env: str
    seed: int
    folder: str
    error: str | None = None


@dataclass(frozen=True)
class _Experiment:
    name: str
    arms: list[str]
    envs: list[str]
    runs: list[_Job]
    report: dict[str, Any] | None = None


def find_folders(paths: Sequence[Path], sweeps: bool) -> dict[str, Path]:
    """Returns experiments and runs by name. With `sweeps`, a sweep comes in place of its trials."""

    def wanted(folder: Path) -> bool:
        is_sweep = sweeps and (folder / SWEEP_SUMMARY).is_file()
        return is_sweep or is_run(folder) or _is_experiment(folder)

    folders: dict[Path, Path] = {}
    for path in paths:
        for folder in folders_in(absolute(path), lambda f: wanted(f) or (f / JOB_LIST).is_file()):
            for each in [folder] if wanted(folder) else folders_of_jobs(folder, wanted):
                folders.setdefault(each.resolve(), each)
    found = list(folders.values())
    try:
        root = Path(os.path.commonpath([folder.parent for folder in found]))
    except ValueError:  # on different drives
        return {folder.as_posix(): folder for folder in found}
    return {folder.relative_to(root).as_posix(): folder for folder in found}


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - it takes `..` out


def read_sets(
    folders: dict[str, Path], notice: Callable[[str], None], refusals: list[InputError]
) -> list[RunSet]:
    """Adds the error of each folder that cannot be read to `refusals`."""
    sets, runs, read_job = [], [], JobReader(notice)
    for name, folder in folders.items():
        try:
            if _is_experiment(folder):
                sets.append(_read_experiment(folder, name, notice))
            else:
                runs.append(read_job(folder, name))
        except InputError as error:
            refusals.append(error)
    # A run that is given beside its experiment counts once.
    if runs and (listed := {_real(run) for each in sets for run in each.runs}):
        runs = [run for run in runs if _real(run) not in listed]
    alike: dict[frozenset[str], dict[str, Arms]] = {}
    for env, arms in inferred_arms(runs).items():
        alike.setdefault(frozenset(arms), {})[env] = arms
    return [*sets, *(RunSet("", envs) for envs in alike.values())]


def _real(run: Run) -> Path | None:
    return run.folder.resolve() if run.folder else None


def note_refusals(refusals: Sequence[InputError], notice: Callable[[str], None]) -> None:
    for refusal in refusals:
        notice(f"left out: {str(refusal).rstrip('.')}")


def _is_experiment(folder: Path) -> bool:
    """Looks inside, because other programs write an experiment.json too."""
    try:
        return b'"arms"' in (folder / EXPERIMENT).read_bytes()
    except OSError:
        return False


def _read_experiment(folder: Path, name: str, notice: Callable[[str], None]) -> RunSet:
    from pydantic import TypeAdapter, ValidationError

    path = folder / EXPERIMENT
    try:
        content = dict(json.loads(path.read_bytes()))
        require_readable_version(path, content.get("format_version"))
        listed = TypeAdapter(_Experiment).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"cannot read {path}: {where}: {first['msg']}.") from None
    except InputError:
        raise
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}.") from None
    envs: dict[str, Arms] = {env: {arm: [] for arm in listed.arms} for env in listed.envs}
    for job in listed.runs:
        if job.arm not in envs.get(job.env, ()):
            raise InputError(
                f"{path} has a run of '{job.arm}' on '{job.env}', but does not list both."
            )
        run = _listed_run(folder / job.folder, f"{name}/{job.folder}", job.error, notice)
        labels = {"arm": job.arm, "env": job.env, "seed": job.seed}
        envs[job.env][job.arm].append(replace(run, settings=labels | run.settings | labels))
    if not listed.runs:
        raise InputError(f"{path} lists no run.")
    return RunSet(listed.name, envs, listed.report or {})


def _listed_run(folder: Path, name: str, error: str | None, notice: Callable[[str], None]) -> Run:
    run = Run(name, "not started", None, {}, folder=folder)
    if os.path.lexists(folder / CONFIG):
        try:
            run = read_run(folder, name, notice)
        except InputError as refusal:
            notice(str(refusal).rstrip("."))
            run = replace(run, status="unreadable", note=str(refusal))
    return run.with_error(error)
