"""The measurements that the benchmarks share. Training is timed in real runs."""

import importlib.util
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from runner.api import train
from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.devices.cpu import Cores
from runner.devices.global_state import seeded
from runner.envs.batch import EnvSource
from runner.envs.random_play import Step, random_actions
from runner.errors import TrainingError
from runner.notices import ignore_note, say
from runner.orphans import end_with_parent
from runner.storage.run_folder import SUMMARY
from runner.training.loop import Callback
from runner.training.result import Result
from runner.training.run_config import RunConfig

Row = dict[str, Any]
Key = TypeVar("Key")
Value = TypeVar("Value")

_ENV_SECONDS = 0.25
_ROUND = 64  # the most steps whose actions are sampled before the clock starts
_PACKAGES = {
    "stable_baselines3": "stable-baselines3",
    "Box2D": "gymnasium[box2d]",
    "mujoco": "gymnasium[mujoco]",
    "pygame": "pettingzoo[classic]",
    "pyspiel": "open_spiel",
    "sbx": "sbx-rl",
}


def progress(text: str) -> None:
    say(text, stderr=True)


def installed(module: str) -> bool:
    """If the module is missing, this says what to install."""
    if not (found := importlib.util.find_spec(module)):
        package = _PACKAGES.get(module, module)
        progress(f"a measurement is left out. It needs: pip install {package}")
    return bool(found)


@contextmanager
def process_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """Gives fresh processes, in which other libraries cannot disturb ours."""
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), end_with_parent)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)  # An error must not wait for the remaining runs.


def config_of(*words: str) -> RunConfig:
    return check_run(compose_tree(words), ignore_note).config


def interleaved(calls: Mapping[Key, Callable[[], Value]], repeats: int) -> dict[Key, list[Value]]:
    """Interleaves the calls, so that a slow minute on a shared machine affects all alike."""
    turns = [{key: call() for key, call in calls.items()} for _ in range(repeats)]
    return {key: [turn[key] for turn in turns] for key in calls}


def pick(row: Row, *keys: str) -> Row:
    return {key: row[key] for key in keys}


def fastest(summaries: Sequence[Row]) -> Row:
    return max(summaries, key=lambda summary: summary["steps_per_second"])


def speed_of(summaries: Sequence[Row]) -> Row:
    """Returns the fastest run's figures, and the median rate."""
    best = pick(fastest(summaries), "backend", "threads", "steps", "steps_per_second")
    median = statistics.median(summary["steps_per_second"] for summary in summaries)
    return best | {"median_steps_per_second": median}


def ratio(rate: float, other: float | None) -> float | None:
    return rate / other if other else None


def env_steps_per_second(source: EnvSource, cores: Cores) -> float:
    """Times random legal actions, with one Python call per step and observations written."""
    steps, seconds, ahead = 0, 0.0, 1
    with (
        seeded(0),
        closing(source.make(source.num_envs, 0, 0, cores.pool)) as envs,
        cores.given_to(kernels=True),
    ):
        space, random = envs.spaces.actions, np.random.default_rng(0)
        legal = np.zeros((envs.count, space.mask_size), np.bool_)
        arrays = vars(Step.zeros(envs)).values()
        while seconds < _ENV_SECONDS:
            if space.masked:
                envs.mask(legal)
            drawn = [random_actions(space, legal, random) for _ in range(ahead)]
            start = time.perf_counter()
            for actions in drawn:
                envs.step(actions, *arrays)
            seconds += time.perf_counter() - start
            steps += len(drawn) * envs.count
            ahead = 1 if space.masked else min(2 * ahead, _ROUND)  # a slow env ends early
    return steps / seconds


@contextmanager
def temporary_run(overrides: Sequence[str], callback: Callback | None = None) -> Iterator[Result]:
    """Trains quietly, and deletes the run's folder after the block."""
    with tempfile.TemporaryDirectory() as folder:
        quiet = ("log.console=quiet", "log.curve=false", f"hydra.run.dir={folder}")
        yield train(*overrides, *quiet, callback=callback)


def run_here(overrides: Sequence[str]) -> Row:
    with temporary_run(overrides) as result:
        return result.summary


@contextmanager
def background_python(*words: str, status: int | None = 0) -> Iterator[subprocess.Popen[bytes]]:
    """Runs Python during the block. If it exits by itself, it must do so with `status`."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}  # to import this copy of runner
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen([sys.executable, *words], env=env, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
            if process.poll() not in (None, status):
                log.seek(0)
                said = log.read().decode(errors="replace").strip()
                raise TrainingError(f"python {' '.join(words)} failed or ended early: {said}")
        finally:
            process.kill()


def python_seconds(*words: str, status: int = 0) -> float:
    start = time.perf_counter()
    with background_python(*words, status=status) as process:
        process.wait()
    return time.perf_counter() - start


def run_command(overrides: Sequence[str]) -> Row:
    """Trains in a subprocess. Returns its summary, with `command_seconds` added."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = python_seconds("-m", "runner", *overrides, f"hydra.run.dir={folder}")
        summary: Row = json.loads(Path(folder, SUMMARY).read_text(encoding="utf-8"))
    return summary | {"command_seconds": seconds}
