"""Starts or resumes a multirun: lists and checks its jobs, runs them, and reads their outcomes."""

import os
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.config.compose import Composed, compose, name_overrides
from runner.config.grid import Template, expand
from runner.config.hydra_internals import Callbacks
from runner.config.hydra_source import ROOT_CONFIG, escaped, hydra_errors
from runner.config.overrides import parse, written
from runner.config.request import MULTIRUN as MULTIRUN_MODE
from runner.config.request import Request, first_request
from runner.config.saved import outside_code, refuse_outside_code, saved_config
from runner.devices.ranks import launched_ranks
from runner.errors import InputError
from runner.launch import launchers, slurm
from runner.launch.demand import Demand, check_jobs, workers_and_threads
from runner.launch.job_list import (
    PREFIX,
    Base,
    Entry,
    JobList,
    Outcome,
    Settings,
    outcome_of,
    read_job_list,
    split_words,
)
from runner.launch.supervisor import TASK, Supervisor
from runner.launch.user_code import code_digests, differing
from runner.launch.workers import LocalWorkers, warm_up
from runner.logging.multirun_progress import MultirunProgress
from runner.logging.wandb import group_of
from runner.notices import Notices, counted, ignore_note, runner_line, say
from runner.storage.reading import flat, is_number, is_run, is_settled
from runner.storage.run_folder import (
    CONFIG,
    JOB_LIST,
    MULTIRUN,
    locked,
    refusing_unwritable,
    require_free,
    require_writable,
    to_yaml,
    write_atomically,
)

FOLDER_KEY = "hydra.sweep.dir"
_LAUNCHER_KEYS = ("hydra/launcher", "hydra.launcher")
_REQUEUES = 3  # submitit's own default. Hydra's is 0
# A stored launcher setting with any other value could make the launcher run a command.
_HARMLESS_SETTING = re.compile(r"(?!.*_target_)[+\w./]+=(-?[\w.]*|'[\w.-]*'|\[\]|\{\})")


@dataclass(frozen=True)
class Finished:
    folder: Path
    job_list: JobList
    outcomes: list[Outcome]


def run_many(first: Request, given: dict[str, Any], notices: Notices) -> Finished:
    """`first` is the first job's request, and `given` holds the keys under `multirun.`."""
    settings = prepare(first, given)
    grid = expand(first, {}, notices)
    templates = {t: index for index, t in enumerate(dict.fromkeys(job.template for job in grid))}
    composed, command = grid[0].template.composed, first.command(first.words)
    if earlier := slurm.earlier_folder(composed.config, FOLDER_KEY, command):
        notices(f"Slurm has requeued this job, so it resumes {earlier}")
        return resume_many(earlier, (), True, notices)
    with hydra_errors():
        folder = Path(composed.config.hydra.sweep.dir).absolute()
    require_free(folder, FOLDER_KEY)
    shared = set(grid[0].lines).intersection(*(job.lines for job in grid))
    jobs = []
    for number, job in enumerate(grid):
        words = [
            line for line in job.lines if not line.lstrip("+~").startswith(("hydra.", "hydra/"))
        ]
        label = " ".join(line.lstrip("+") for line in job.lines if line not in shared)
        label = re.sub(r"='([^'\s]+)'", r"=\1", label)  # a path reads better without quotes
        jobs.append(Entry(number, label, words, templates[job.template], job.values, job.subdir))
        if job.subdir != str(number) or os.path.lexists(f"{folder}/{number}"):
            require_free(folder / job.subdir, FOLDER_KEY)
    if len({os.path.normpath(job.folder) for job in jobs}) < len(jobs):
        raise InputError("hydra.sweep.subdir gives two jobs one folder. Use ${hydra.job.num}.")
    job_list = new_job_list([*map(base_of, templates)], jobs, settings, first, folder)
    demand = check_jobs(job_list, jobs)
    with refusing_unwritable(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, notices):
        require_free(folder, FOLDER_KEY)  # again: another command may have been faster
        slurm.leave_mark(folder, command)
        return run_jobs(folder, job_list, jobs, demand, master_config(composed, folder), notices)


def prepare(request: Request, given: dict[str, Any]) -> Settings:
    """Refuses what would have no effect, and starts the workers' imports."""
    if launched_ranks().count > 1:
        raise InputError("-m does not work under torchrun. Start torchrun once for each job.")
    request.refuse(("hydra.run.",), f"With -m, give the folder as {FOLDER_KEY}.")
    if (sweeper := request.choices["hydra/sweeper"]) != "basic":
        raise InputError(f"hydra/sweeper={sweeper} has no effect. For a search, use sweep=NAME.")
    if (launcher := request.choices["hydra/launcher"]) == "basic":
        advice = f"Set {PREFIX}workers, or add a launcher, as in hydra/launcher=joblib."
        request.refuse(("hydra.launcher",), advice)
        if "pack" in given:
            raise InputError(f"{PREFIX}pack would have no effect without a hydra/launcher.")
        if request.user_has_set("hydra/launcher"):  # Hydra's own runs one job after another
            given = {"workers": 1} | given
    elif "workers" in given and launcher != "submitit_slurm":
        raise InputError(f"{PREFIX}workers would have no effect: {launcher} has its own settings.")
    warm_up()
    return Settings(**given)


def base_of(template: Template, always_hash: bool = False) -> Base:
    composed, hydra = template.composed, template.raw["hydra"]
    code, sources = dict[str, str](), list[bytes]()

    def read(file: Path) -> bytes:
        sources.append(file.read_bytes())
        return sources[-1]

    if always_hash or any(outside_code(composed.tree)):
        code = code_digests(composed.tree, read)
    # Hydra's job takes longer than a short run, so it is left out where nothing could notice.
    noticed = [
        *(hydra["job"][key] for key in ("chdir", "env_set")),
        *(hydra[key] for key in ("callbacks", "output_subdir", "verbose")),
        hydra["job_logging"].get("root"),
        any(re.search(rb"(?:import|from) hydra\b", source) for source in sources),
    ]
    whole: Any = OmegaConf.to_container(composed.config, enum_to_str=True) if any(noticed) else None
    keys = composed.request.user_keys
    found = {kind: composed.on_device(kind) for kind in composed.device_kinds}
    recipes = {kind: [own[0], to_yaml(own[1])] for kind, own in found.items() if own}
    return Base(composed.tree, composed.recipe, template.notes, keys, code, whole, recipes)


def new_job_list(
    bases: list[Base], jobs: list[Entry], settings: Settings, first: Request, folder: Path
) -> JobList:
    config_dir = str(first.config_dir) if first.config_dir else None
    return JobList(bases, jobs, settings, group_of(folder), config_dir)


def master_config(composed: Composed, folder: Path) -> DictConfig:
    """Returns the multirun's own config, with the launcher's settings."""
    config, request = deepcopy(composed.config), composed.request
    with hydra_errors():
        name_overrides(config, parse(request.words, request.loader))
        # A worker that starts at another time, or in another place, must find the same folder.
        config.hydra.sweep.dir = escaped(folder.as_posix())
        key = "hydra.launcher.max_num_timeout"
        if OmegaConf.select(config, key) == 0 and not request.user_has_set(key):
            OmegaConf.update(config, key, _REQUEUES)
    return config


def _launcher_words(config: DictConfig) -> list[str]:
    """Returns the overrides that set up the same launcher again."""
    if (name := config.hydra.runtime.choices["hydra/launcher"]) == "basic":
        return []
    with hydra_errors():
        raw: Any = OmegaConf.to_container(config.hydra.launcher, enum_to_str=True)
        values: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True, enum_to_str=True)
    words = [f"hydra/launcher={name}"]
    for key, value in flat(values).items():
        text = str(flat(raw).get(key))
        if key != "_target_" and not text.startswith("${hydra."):
            # A variable of the environment may be a secret, so its value is not stored.
            stored = flat(raw)[key] if "${oc.env:" in text else escaped(value)
            words.append(f"++hydra.launcher.{key}={written(stored)}")
    return words


def run_jobs(
    folder: Path,
    job_list: JobList,
    left: Sequence[Entry],
    demand: Demand,
    config: DictConfig,
    notices: Notices,
) -> Finished:
    """Saves the job list, and runs the jobs in `left`. The caller has locked the folder."""
    job_list, errors = replace(job_list, launcher=_launcher_words(config)), dict[int, str]()
    total, console = len(job_list.jobs), job_list.bases[0].tree["log"]["console"]
    if not job_list.launcher:
        count, threads = workers_and_threads(job_list, total, demand, notices)
        job_list = replace(job_list, threads=job_list.threads or threads)
    with hydra_errors():
        callbacks = Callbacks(config)
    callbacks.on_multirun_start(config=config, config_name=ROOT_CONFIG)
    job_list.save(folder)
    try:
        if not (folder / MULTIRUN).exists() or job_list.is_experiment:
            with refusing_unwritable(folder):
                write_atomically(folder / MULTIRUN, OmegaConf.to_yaml(config).encode())
        if left and job_list.launcher:
            errors = launchers.launch(config, folder, job_list, left, demand, notices)
        elif left:
            workers = LocalWorkers(TASK, min(count, len(left)), threads, demand.gpus, notices)
            if console != "quiet":
                jobs = (
                    counted(total, "job")
                    if len(left) == total
                    else f"{len(left):,} of {total:,} jobs"
                )
                say(f"{jobs} on {workers.description}, in {folder}")
            progress = MultirunProgress(console, total, total - len(left))
            errors = Supervisor(folder, job_list, workers, progress, notices).run(left)
    except KeyboardInterrupt:
        say(f"to resume all the jobs: {resume_command(folder, job_list)}", stderr=True)
        raise
    callbacks.on_multirun_end(config=config, config_name=ROOT_CONFIG)
    outcomes = [outcome_of(j, folder / j.folder, errors.get(j.number)) for j in job_list.jobs]
    return Finished(folder, job_list, outcomes)


def resume_command(folder: Path, job_list: JobList) -> str:
    return runner_line("resume", str(folder), *["--allow-import"] * bool(_needs_trust(job_list)))


def _needs_trust(job_list: JobList) -> str | None:
    """Names what a resume must not take from a stored file without --allow-import."""
    for word in job_list.launcher:
        if not _HARMLESS_SETTING.fullmatch(word):
            return f"the launcher's setting {word.lstrip('+')}"
    for job in job_list.jobs:
        if os.path.isabs(job.folder) or ".." in re.split(r"[\\/]", job.folder):  # noqa: PTH117
            return f"the folder {job.folder} outside its own"
    for base in job_list.bases:
        if naming := next(outside_code(base.tree), None):
            return f"code from outside runner ({naming})"
        if base.hydra:
            return "settings of Hydra's, such as callbacks"
    return None


def resume_many(
    folder: Path, words: Sequence[str], allow_import: bool, notices: Notices
) -> Finished:
    """Runs what a multirun has left to do. Its jobs are not composed again."""
    folder, (given, words) = folder.absolute(), split_words(words, notices)
    for override in parse(words):
        if not override.key_or_group.startswith(_LAUNCHER_KEYS):
            raise InputError(
                f"{override.key_or_group} cannot change in a saved multirun, which takes {PREFIX}* "
                "and the launcher's keys. To change one job, resume that job's folder."
            )
    require_writable(folder, "Copy the multirun to a place that can be written.")
    with locked(folder, notices):
        job_list = read_job_list(folder, notices)
        if any(word.startswith("hydra/launcher=") for word in words):
            job_list = replace(job_list, launcher=[])
        left = [job for job in job_list.jobs if not is_settled(folder / job.folder)]
        if not left:
            notices("the multirun has no job left to run")
            outcomes = [outcome_of(job, folder / job.folder) for job in job_list.jobs]
            return Finished(folder, job_list, outcomes)
        if not allow_import:
            _refuse_untrusted(folder, job_list, left)
        request = first_request([MULTIRUN_MODE, *job_list.launcher, *words], None, notices)
        prepare(request, given)
        job_list = replace(job_list, settings=replace(job_list.settings, **given))
        demand = check_jobs(job_list, left, lenient=True)
        _require_same_code(job_list, left)
        config = master_config(compose(request, ignore_note), folder)
        if stored := job_list.bases[0].hydra:
            config.hydra.callbacks = stored["hydra"]["callbacks"]
        return run_jobs(folder, job_list, left, demand, config, notices)


def _refuse_untrusted(folder: Path, job_list: JobList, left: Sequence[Entry]) -> None:
    if what := _needs_trust(job_list):
        raise InputError(
            f"{folder / JOB_LIST} names {what}, and a resume would use that. If you trust the "
            "file, pass --allow-import."
        )
    by_texts = {
        repr([j.base, *(v for v in j.values.items() if not is_number(v[1]))]): j for j in left
    }
    for job in by_texts.values():
        refuse_outside_code(job_list.tree_of(job), folder / JOB_LIST)
    for job in left:
        if is_run(folder / job.folder):
            refuse_outside_code(saved_config(path := folder / job.folder / CONFIG), path)


def _require_same_code(job_list: JobList, left: Sequence[Entry]) -> None:
    for index in {job.base for job in left} if job_list.is_experiment else ():
        base = job_list.bases[index]
        if names := differing(base.code, code_digests(base.tree)):
            raise InputError(
                f"the code of {names} has changed since the experiment began. "
                "Run the experiment's file again, which repeats the runs that are outdated."
            )
