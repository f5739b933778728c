"""Hands a multirun's jobs to one of Hydra's launchers, and shares the cores among them."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from runner.config.compose import Composed, name_overrides
from runner.config.hydra_internals import Callbacks
from runner.config.hydra_source import ROOT_CONFIG, escaped, hydra_errors
from runner.config.overrides import lines, parse
from runner.config.request import unresolved
from runner.devices.limits import usable_cores
from runner.errors import InputError
from runner.storage.reading import is_run, read_summary
from runner.storage.run_folder import MULTIRUN

_KEYS_OF_A_JOB = ("job", "overrides", "runtime")  # below `hydra`
_SECONDS_TO_SAVE = 30
_SUBMITTED = "_submitted.pkl"


class HydraJobs:
    """The jobs' composed configs. A launcher takes this as its loader, and so composes nothing."""

    def __init__(self, first: Composed) -> None:
        self.config = deepcopy(first.config)  # the multirun's own, with the launcher's settings
        self._overrides: list[list[str]] = []
        self._configs: dict[tuple[str, ...], dict[str, Any]] = {}  # plain data pickles quickly
        with hydra_errors():
            name_overrides(self.config, parse(first.request.words, first.request.loader))
            self.folder = Path(self.config.hydra.sweep.dir).absolute()
        # A worker that starts at another time, or in another place, must find the same folder.
        self.config.hydra.sweep.dir = escaped(self.folder.as_posix())

    def add(self, job: Composed) -> Path:
        """Adds a job, and returns its folder."""
        OmegaConf.copy_cache(self.config, job.config)  # so that ${now:...} is the same for all
        self._overrides.append(words := lines(job.request.task_overrides))
        self._configs[tuple(words)] = unresolved(job.config)
        with hydra_errors():
            return self.folder / str(job.config.hydra.sweep.subdir)

    def load_sweep_config(self, master_config: DictConfig, overrides: list[str]) -> DictConfig:
        own = self._configs[tuple(overrides)]
        config = OmegaConf.create(own | {"hydra": master_config.hydra})
        with open_dict(config):
            config.hydra.merge_with({name: own["hydra"][name] for name in _KEYS_OF_A_JOB})
        OmegaConf.copy_cache(master_config, config)
        return config

    def launch(self, task: Callable[[DictConfig], Any]) -> list[Any]:
        """Calls `task` for each job, as Hydra's basic sweeper would, and returns the results."""
        callbacks = Callbacks(self.config)
        callbacks.on_multirun_start(config=self.config, config_name=ROOT_CONFIG)
        context = HydraContext(cast(ConfigLoader, self), callbacks)
        launcher = Plugins.instance().instantiate_launcher(context, task, self.config)
        self.folder.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(self.config, self.folder / MULTIRUN)
        size, results = self.config.hydra.sweeper.max_batch_size or len(self._overrides), []
        for first in range(0, len(self._overrides), size):
            batch = launcher.launch(self._overrides[first : first + size], first)
            results += [job.return_value for job in batch]
        callbacks.on_multirun_end(config=self.config, config_name=ROOT_CONFIG)
        return results


@dataclass(frozen=True)
class Launcher:
    name: str
    threads: int | None  # for threads=auto; None means all the cores that the job finds
    submitit_folder: str | None = None
    at_once: int | None = None  # how many jobs run at once, if that is known

    @property
    def parallel(self) -> bool:
        return self.name != "basic"

    @contextmanager
    def letting_jobs_save(self, folders: Sequence[Path]) -> Iterator[None]:
        """Ctrl-C reaches joblib's workers too, which joblib would kill before they have saved."""
        before = signal.getsignal(signal.SIGINT)
        if self.name != "joblib" or self.at_once == 1 or not callable(before):
            yield
            return

        def wait_and_stop(number: int, frame: FrameType | None) -> None:
            signal.signal(signal.SIGINT, before)  # a second Ctrl-C does not wait
            started, deadline = [*filter(is_run, folders)], time.monotonic() + _SECONDS_TO_SAVE
            while not all(map(read_summary, started)) and time.monotonic() < deadline:
                time.sleep(0.1)
            before(number, frame)

        signal.signal(signal.SIGINT, wait_and_stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def submitted(self) -> list[str]:
        """Returns the ids of submitit's jobs."""
        if not self.submitit_folder:
            return []
        files = Path(self.submitit_folder.partition("%")[0]).rglob(f"*{_SUBMITTED}")
        return [file.name.removesuffix(_SUBMITTED) for file in files]

    def wait(self) -> None:
        """Waits for submitit's jobs. Hydra stops waiting as soon as one of them dies."""
        kind = "SlurmJob" if self.name == "submitit_slurm" else "LocalJob"
        for job in self.submitted():
            getattr(import_module("submitit"), kind)(self.submitit_folder, job).wait()


def launcher_of(config: DictConfig, jobs: int, notice: Callable[[str], None]) -> Launcher:
    name = str(config.hydra.runtime.choices["hydra/launcher"])
    keys, cores = config.hydra.launcher, usable_cores()
    if name == "ray":  # Ray counts a task's cores, but does not limit the task to them
        return Launcher(name, max(1, int(keys.ray.remote.get("num_cpus", 1))))
    if name == "joblib":
        if keys.n_jobs == 0:
            raise InputError(
                "hydra.launcher.n_jobs=0 runs nothing. Give a count, or -1 for a core each."
            )
        at_once = min(jobs, keys.n_jobs if keys.n_jobs > 0 else max(1, cores + 1 + keys.n_jobs))
    elif name == "submitit_local":  # it has no queue
        at_once = jobs
    else:
        return Launcher(name, None, keys.get("submitit_folder"))
    if at_once > cores:
        notice(f"{name} runs {at_once} jobs at once on {cores} usable cores, which is slower")
    return Launcher(name, max(1, cores // at_once), keys.get("submitit_folder"), at_once)
