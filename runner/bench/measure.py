"""The single measurements. Training is measured by real runs, through `runner.train`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from runner.api import train
from runner.devices.cpu import Cores
from runner.envs.native import EnvConfig, NativeEnvs
from runner.errors import TrainingError
from runner.runs.folder import SUMMARY
from runner.runs.result import Result

_ENV_STEPS = 2_000_000


def env_steps_per_second(config: EnvConfig, cores: Cores) -> float:
    """Random actions, one call from Python a step, with observations written out."""
    envs = NativeEnvs(config, 0, cores.pool)
    calls = max(1, min(_ENV_STEPS // envs.count, 10_000))
    actions = np.random.default_rng(0).integers(envs.spaces.actions, size=(calls, envs.count))
    observations, final = np.zeros((2, envs.count, envs.spaces.observation_size), np.float32)
    rewards = np.zeros(envs.count, np.float32)
    terminated, truncated = np.zeros((2, envs.count), np.bool_)
    with cores.given_to(kernels=True):
        start = time.perf_counter()
        for row in actions:
            envs.step(row, observations, rewards, terminated, truncated, final)
        return actions.size / (time.perf_counter() - start)


@contextmanager
def temporary_run(overrides: Sequence[str]) -> Iterator[Result]:
    """A quiet run, whose folder is thrown away after the block."""
    with tempfile.TemporaryDirectory() as folder:
        yield train(*overrides, "log.console=quiet", "log.curve=false", f"hydra.run.dir={folder}")


def run_here(overrides: Sequence[str]) -> dict[str, Any]:
    with temporary_run(overrides) as result:
        return result.summary


def run_command(overrides: Sequence[str]) -> dict[str, Any]:
    """The whole command in a process of its own: its summary, with `command_seconds`."""
    # The same `runner` as this one, wherever it was found.
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "runner", *overrides, f"hydra.run.dir={folder}"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            raise TrainingError(f"a run in a process of its own failed: {done.stderr.strip()}")
        summary: dict[str, Any] = json.loads(Path(folder, SUMMARY).read_text(encoding="utf-8"))
    return summary | {"command_seconds": seconds}
