"""Measures what a multirun of short jobs takes besides their training and evaluation."""

import os
import signal
import tempfile
import time
from pathlib import Path

from runner.bench.measure import Row, background_python, python_seconds
from runner.devices.limits import usable_cores
from runner.storage.reading import folders_in, read_summary
from runner.storage.run_folder import METRICS

SEEDS, MANY_SEEDS = 200, 500
_TARGET_FACTOR, _TARGET_SECONDS = 1.3, 5.0
_POLL_SECONDS = 0.01
_TERMINATED = 1 if os.name == "nt" else 128 + signal.SIGTERM  # the exit status


def _command(seeds: int, folder: str) -> list[str]:
    """The jobs keep every default, such as curve.png and the provenance."""
    words = ["env=cartpole", "device=cpu", "threads=1", f"seed=range({seeds})"]
    return ["-m", "runner", "-m", *words, f"hydra.sweep.dir={folder}"]


def whole_command(seeds: int) -> Row:
    """The ideal is the jobs' own training and evaluation, shared evenly among the cores."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = python_seconds(*_command(seeds, folder))
        summaries = [*filter(None, map(read_summary, folders_in(Path(folder))))]
    ideal = sum(each["train_seconds"] + each["eval_seconds"] for each in summaries) / usable_cores()
    target = _TARGET_FACTOR * ideal + _TARGET_SECONDS
    return {
        "jobs": len(summaries),
        "command_seconds": seconds,
        "ideal_seconds": ideal,
        "target_seconds": target,
        "over_target": seconds / target,
    }


def first_job_seconds(seeds: int) -> float:
    """Times the command up to the moment when its first job begins to train."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        with background_python(*_command(seeds, folder), status=_TERMINATED) as process:
            while not Path(folder, "0", METRICS).exists() and process.poll() is None:
                time.sleep(_POLL_SECONDS)
            seconds = time.perf_counter() - start
            process.terminate()  # so that no worker still writes when the folder is removed
            process.wait()
    return seconds


def measure_multirun(repeats: int) -> Row:
    return {
        "cores": usable_cores(),
        "seeds": SEEDS,
        "turns": [whole_command(SEEDS) for _ in range(repeats)],
        "many_seeds": MANY_SEEDS,
        "first_job_seconds": [first_job_seconds(MANY_SEEDS) for _ in range(repeats)],
    }
