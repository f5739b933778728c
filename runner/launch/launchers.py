"""Hydra's launchers: which extra brings each, and what it leaves one job of the machine."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import FrameType

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from runner.devices.limits import usable_cores
from runner.errors import InputError, unknown
from runner.storage.reading import is_run, read_summary

_EXTRAS = {
    "joblib": "joblib",
    "submitit_local": "submitit",
    "submitit_slurm": "submitit",
    "ray": "ray",
}
_GROUP, _KEYS = "hydra/launcher", "hydra.launcher"
_SECONDS_TO_SAVE = 30
_SUBMITTED = "_submitted.pkl"


@dataclass(frozen=True)
class Launcher:
    name: str
    threads: int | None  # for threads=auto; None is all the cores that the job finds
    submitit_folder: str | None = None
    at_once: int | None = None  # where that is known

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
            signal.signal(signal.SIGINT, before)  # a second one does not wait
            begun, deadline = [*filter(is_run, folders)], time.monotonic() + _SECONDS_TO_SAVE
            while not all(map(read_summary, begun)) and time.monotonic() < deadline:
                time.sleep(0.1)
            before(number, frame)

        signal.signal(signal.SIGINT, wait_and_stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def submitted(self) -> list[str]:
        """The ids of submitit's jobs."""
        if not self.submitit_folder:
            return []
        files = Path(self.submitit_folder.partition("%")[0]).rglob(f"*{_SUBMITTED}")
        return [file.name.removesuffix(_SUBMITTED) for file in files]

    def wait(self) -> None:
        """Hydra stops waiting for submitit's jobs at the first that dies, and the rest go on."""
        kind = "SlurmJob" if self.name == "submitit_slurm" else "LocalJob"
        for job in self.submitted():
            getattr(import_module("submitit"), kind)(self.submitit_folder, job).wait()


def require_launcher(overrides: Sequence[Override], installed: Sequence[str]) -> None:
    given = {o.key_or_group: o for o in overrides if o.key_or_group.startswith((_GROUP, _KEYS))}
    for override in given.values():
        if override.is_sweep_override():
            raise InputError(f"'{override.input_line}' must give one value.")
    if given and _GROUP not in given:
        raise InputError(
            f"{min(given)} needs a launcher. Add {_GROUP}=NAME, as in {_GROUP}=joblib."
        )
    if given and (name := str(given[_GROUP].value())) not in installed:
        if extra := _EXTRAS.get(name):
            raise InputError(
                f"{_GROUP}={name} needs runner's extra `{extra}`: "
                f"pip install hydra-{extra}-launcher"
            )
        raise unknown("launcher", name, {*installed, *_EXTRAS})


def launcher_of(config: DictConfig, jobs: int, notice: Callable[[str], None]) -> Launcher:
    name = str(config.hydra.runtime.choices["hydra/launcher"])
    keys, cores = config.hydra.launcher, usable_cores()
    if name == "ray":  # it counts a task's cores, and does not hold the task to them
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
