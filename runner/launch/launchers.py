"""Hands a multirun's jobs to one of Hydra's launchers, in packs. Each pack has its own workers."""

import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from runner.config.hydra_internals import Callbacks
from runner.devices.limits import usable_cores
from runner.errors import InputError, RunnerError, first_line
from runner.launch.demand import Demand, workers_and_threads
from runner.launch.job_list import Entry, JobList, outcome_of, read_job_list
from runner.launch.supervisor import TASK, Supervisor
from runner.launch.workers import LocalWorkers
from runner.logging.multirun_progress import MultirunProgress
from runner.notices import Notices, counted, ignore_note, say
from runner.storage.reading import ERROR, is_run, is_settled
from runner.storage.run_folder import SUMMARY

_PACK_SECONDS = 60  # of estimated work
_SECONDS_TO_SAVE = 30
_SUBMITTED = "_submitted.pkl"
_interrupted = threading.Event()  # keeps joblib's process from taking the next pack after Ctrl-C


@dataclass(frozen=True)
class Launcher:
    name: str
    threads: int | None  # for threads=auto; None means that a pack shares out the cores it finds
    submitit_folder: str | None = None

    def submitted(self) -> set[str]:
        """Returns the ids of submitit's jobs."""
        if not self.submitit_folder:
            return set()
        files = Path(self.submitit_folder.partition("%")[0]).rglob(f"*{_SUBMITTED}")
        return {file.name.removesuffix(_SUBMITTED) for file in files}

    def wait(self, ids: set[str]) -> None:
        """Waits for submitit's jobs. Hydra stops waiting as soon as one of them fails."""
        kind = "SlurmJob" if self.name == "submitit_slurm" else "LocalJob"
        for job in ids:
            getattr(import_module("submitit"), kind)(self.submitit_folder, job).wait()


def launcher_of(config: DictConfig, packs: int, notice: Callable[[str], None]) -> Launcher:
    name = str(config.hydra.runtime.choices["hydra/launcher"])
    keys, cores = config.hydra.launcher, usable_cores()
    if name == "ray":  # Ray counts a task's cores, but does not limit the task to them
        return Launcher(name, max(1, int(keys.ray.remote.get("num_cpus", 1))))
    if name == "joblib":
        if keys.n_jobs == 0:
            raise InputError(
                "hydra.launcher.n_jobs=0 runs nothing. Give a count, or -1 for a core each."
            )
        at_once = min(packs, keys.n_jobs if keys.n_jobs > 0 else max(1, cores + 1 + keys.n_jobs))
    elif name == "submitit_local":  # it has no queue
        at_once = packs
    else:
        return Launcher(name, None, keys.get("submitit_folder"))
    if at_once > cores:
        notice(f"{name} runs {at_once} jobs at once on {cores} usable cores, which is slower")
    return Launcher(name, max(1, cores // at_once), keys.get("submitit_folder"))


def packed(jobs: Sequence[Entry], size: int | str, demand: Demand, least: int) -> list[list[Entry]]:
    """By default, short jobs share a pack, and any other has its own. `least` packs are wanted."""
    if isinstance(size, int):
        return [list(jobs[first : first + size]) for first in range(0, len(jobs), size)]
    packs, seconds, most_jobs = list[list[Entry]](), math.inf, math.ceil(len(jobs) / least)
    for job in jobs:
        own = demand.seconds.get(job.base, math.inf)
        if seconds + own > _PACK_SECONDS or len(packs[-1]) == most_jobs:
            packs.append([])
            seconds = 0
        packs[-1].append(job)
        seconds += own
    return packs


def launch(
    config: DictConfig,
    folder: Path,
    job_list: JobList,
    jobs: Sequence[Entry],
    demand: Demand,
    notice: Callable[[str], None],
) -> dict[int, str]:
    """Runs the jobs by the launcher in `config`, and returns their errors by number."""
    on_slurm = config.hydra.runtime.choices["hydra/launcher"] == "submitit_slurm"
    packs = packed(jobs, job_list.settings.pack, demand, 1 if on_slurm else usable_cores())
    launcher = launcher_of(config, len(packs), notice)
    in_packs = f" in {counted(len(packs), 'pack')}" * (len(packs) < len(jobs))
    say(f"{counted(len(jobs), 'job')}{in_packs} for the {launcher.name} launcher, in {folder}")
    names = [{job.folder for job in pack} for pack in packs]
    task = partial(_run_pack, folder, names, launcher, demand, Path.cwd())
    # The workers call Hydra's callbacks, once for each job.
    context = HydraContext(cast(ConfigLoader, _PackConfigs()), Callbacks())
    errors, earlier = dict[int, str](), launcher.submitted()
    with _watching(folder, job_list, jobs, launcher):
        try:
            plugin = Plugins.instance().instantiate_launcher(context, task, config)
            size = config.hydra.sweeper.max_batch_size or len(packs)
            for first in range(0, len(packs), size):
                batch = [[f"pack={n}"] for n in range(len(packs))[first : first + size]]
                for returned in plugin.launch(batch, first):
                    errors |= returned.return_value
        except Exception as error:  # the launcher's, since a job returns its own errors
            problem = f"the {launcher.name} launcher has failed: {first_line(error)}"
            submitted = launcher.submitted() - earlier
            if not submitted and not any(is_run(folder / job.folder) for job in jobs):
                raise RunnerError(problem) from None
            notice(problem)
            launcher.wait(submitted)
    return errors


class _PackConfigs:
    """A launcher takes this as its config loader, and so composes nothing."""

    def load_sweep_config(self, master_config: DictConfig, overrides: list[str]) -> DictConfig:
        config = deepcopy(master_config)
        hydra = config.hydra
        hydra.sweep.subdir, hydra.output_subdir, hydra.job.chdir = "", None, False
        hydra.job.env_set = {}
        OmegaConf.update(hydra, "job_logging", {"root": None}, merge=False)
        return config


def _run_pack(
    folder: Path,
    packs: Sequence[set[str]],
    launcher: Launcher,
    demand: Demand,
    working_folder: Path,
    _: DictConfig,
) -> dict[int, str]:
    """The launcher calls this for each pack, and again if Slurm requeues it."""
    if _interrupted.is_set():
        return {}
    with suppress(OSError):  # so that relative paths mean the same here
        os.chdir(working_folder)
    if multiprocessing.get_start_method(allow_none=True) == "loky":  # a new process lacks that one
        multiprocessing.set_start_method("spawn", force=True)
    job_list, notices = read_job_list(folder, ignore_note), Notices()
    names = packs[HydraConfig.get().job.num]
    left = [j for j in job_list.jobs if j.folder in names and not is_settled(folder / j.folder)]
    if launcher.threads:
        count, threads = 1, launcher.threads
    else:  # by the whole pack, so that a requeue keeps the threads
        count, threads = workers_and_threads(job_list, len(names), demand, notices)
    workers = LocalWorkers(TASK, count, threads, 0, ignore_note, pinned=False)
    console = "plain" if launcher.submitit_folder else "quiet"  # submitit keeps a log file
    progress = MultirunProgress(console, len(names), len(names) - len(left))
    try:
        return Supervisor(folder, job_list, workers, progress, notices).run(left)
    except KeyboardInterrupt:
        if multiprocessing.parent_process():
            _interrupted.set()
        raise


@contextmanager
def _watching(
    folder: Path, job_list: JobList, jobs: Sequence[Entry], launcher: Launcher
) -> Iterator[None]:
    """Shows the progress of jobs that run elsewhere, by the files that they write."""

    def stamps(job: Entry) -> list[int]:
        found = []
        for name in (SUMMARY, ERROR):
            with suppress(OSError):
                found.append((folder / job.folder / name).stat().st_mtime_ns)
        return found

    def look() -> None:
        for number, (job, before) in list(waiting.items()):
            if stamps(job) not in ([], before):
                outcome = outcome_of(job, folder / job.folder)
                if outcome.status != "stopped":
                    progress.end(number, job.label, outcome.status != "finished")
                    del waiting[number]
        progress.show(0)

    def watch() -> None:
        while not over.wait(1 + len(waiting) / 200):  # gently, since the disk may be shared
            look()

    def wait_and_stop(number: int, frame: FrameType | None) -> None:
        """Ctrl-C reaches joblib's processes too, which joblib would kill before they have saved."""
        signal.signal(signal.SIGINT, handler)  # a second Ctrl-C does not wait
        started = [job for job in jobs if is_run(folder / job.folder)]
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        while not all(map(stamps, started)) and time.monotonic() < deadline:
            time.sleep(0.1)
        handler(number, frame)

    total, console = len(job_list.jobs), job_list.bases[0].tree["log"]["console"]
    waiting, over = {job.number: (job, stamps(job)) for job in jobs}, threading.Event()
    handler: Any = signal.getsignal(signal.SIGINT)
    with closing(progress := MultirunProgress(console, total, total - len(jobs))):
        progress.begin()
        (thread := threading.Thread(target=watch, daemon=True)).start()
        if launcher.name == "joblib" and callable(handler):
            signal.signal(signal.SIGINT, wait_and_stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            over.set()
            thread.join()
            look()
