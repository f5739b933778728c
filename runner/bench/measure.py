"""The single measurements. Training is measured by real runs, through `runner.train`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from runner.api import train
from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.devices.cpu import Cores
from runner.envs.batch import EnvSource
from runner.envs.random_play import Step, random_actions
from runner.errors import TrainingError
from runner.notices import unsaid
from runner.storage.run_folder import SUMMARY
from runner.training.loop import Callback
from runner.training.result import Result
from runner.training.run_config import RunConfig

Row = dict[str, Any]
Key = TypeVar("Key")
Value = TypeVar("Value")

_ENV_SECONDS = 0.25
_ROUND = 64  # steps whose actions are drawn ahead


def config_of(*words: str) -> RunConfig:
    return check_run(compose_tree(words), unsaid).config


def in_turns(calls: Mapping[Key, Callable[[], Value]], repeats: int) -> dict[Key, list[Value]]:
    """One of each at a time, so that a slow minute on a shared machine falls on all alike."""
    turns = [{key: call() for key, call in calls.items()} for _ in range(repeats)]
    return {key: [turn[key] for turn in turns] for key in calls}


def speed_of(summaries: Sequence[Row]) -> Row:
    """The fastest of the runs, and their median rate."""
    best = max(summaries, key=lambda summary: summary["steps_per_second"])
    median = statistics.median(summary["steps_per_second"] for summary in summaries)
    kept = ("backend", "threads", "steps", "steps_per_second")
    return {key: best[key] for key in kept} | {"median_steps_per_second": median}


def ratio(rate: float, other: float | None) -> float | None:
    return rate / other if other else None


def env_steps_per_second(source: EnvSource, cores: Cores) -> float:
    """Random legal actions, one call from Python a step, with observations written out."""
    envs = source.make(source.num_envs, 0, 0, cores.pool)
    space, random = envs.spaces.actions, np.random.default_rng(0)
    legal, arrays = (
        np.zeros((envs.count, space.mask_size), np.bool_),
        vars(Step.zeros(envs)).values(),
    )
    steps, seconds = 0, 0.0
    with closing(envs), cores.given_to(kernels=True):
        while seconds < _ENV_SECONDS:
            if space.masked:
                envs.mask(legal)
            drawn = [
                random_actions(space, legal, random) for _ in range(1 if space.masked else _ROUND)
            ]
            start = time.perf_counter()
            for actions in drawn:
                envs.step(actions, *arrays)
            seconds += time.perf_counter() - start
            steps += len(drawn) * envs.count
    return steps / seconds


@contextmanager
def temporary_run(overrides: Sequence[str], callback: Callback | None = None) -> Iterator[Result]:
    """A quiet run, whose folder is thrown away after the block."""
    with tempfile.TemporaryDirectory() as folder:
        yield train(
            *overrides,
            "log.console=quiet",
            "log.curve=false",
            f"hydra.run.dir={folder}",
            callback=callback,
        )


def run_here(overrides: Sequence[str]) -> dict[str, Any]:
    with temporary_run(overrides) as result:
        return result.summary


def same_runner() -> dict[str, str]:
    """The environment in which a process finds this `runner`, wherever this one was found."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def python_seconds(*words: str, status: int = 0) -> float:
    """Of a process of its own, which must end with that status."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *words], env=same_runner(), capture_output=True, text=True, check=False
    )
    if done.returncode != status:
        raise TrainingError(f"python {' '.join(words)} failed: {done.stderr.strip()}")
    return time.perf_counter() - start


def run_command(overrides: Sequence[str]) -> dict[str, Any]:
    """The whole command in a process of its own: its summary, with `command_seconds`."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = python_seconds("-m", "runner", *overrides, f"hydra.run.dir={folder}")
        summary: dict[str, Any] = json.loads(Path(folder, SUMMARY).read_text(encoding="utf-8"))
    return summary | {"command_seconds": seconds}
