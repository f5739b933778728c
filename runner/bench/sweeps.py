"""`bench sweeps`: measures a sweep's overhead, and compares its sampler with random search."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from runner.api import sweep
from runner.bench.measure import Row, background_python, progress
from runner.bench.peak import Peaks
from runner.search.folder import SUMMARY
from runner.search.settings import Settings
from runner.training.confidence import interval

_SHORT_TRIALS = 50
_MANY_TRIALS = 500
_BUDGET = 60  # trials, for each sampler in each repeat
_POLL_SECONDS = 0.5
# No key here changes what a trial costs. Most of the space learns little.
_FILE = """\
overrides: [env=cartpole, device=cpu, threads=1, log.console=quiet, algo.learning_rate=1e-5]
prune: false
space:
  algo.learning_rate: {distribution: log, low: 1e-5, high: 0.3}
  algo.gamma: {distribution: logit, low: 0.5, high: 0.999}
  algo.gae_lambda: {distribution: logit, low: 0.3, high: 0.99}
  algo.entropy_weight: {distribution: log, low: 1e-4, high: 1}
  algo.clip: {distribution: log, low: 0.01, high: 0.5}
  algo.reward_scale: {distribution: log, low: 1e-3, high: 10}
"""
# This evaluation is so short that it can count as overhead.
_TINY_EVALUATION = ("eval.episodes=1", "eval.max_steps=32", "sweep.finalists=0")


def measure_sweeps(seeds: range) -> Row:
    peaks = Peaks.of_all_cores()
    with tempfile.TemporaryDirectory() as place:
        (file := Path(place, "bench.yaml")).write_text(_FILE, encoding="utf-8")
        workers = []
        for count in (1, 2):
            progress(f"sweep: {_SHORT_TRIALS} short trials, sweep.workers={count}")
            workers.append(throughput(file, count, _SHORT_TRIALS))
        progress(f"sweep: memory over {_MANY_TRIALS} trials")
        held = memory(file, _MANY_TRIALS)
        progress(f"sweep: the default sampler and random search, {len(seeds)} times")
        compared = samplers(file, seeds, _BUDGET)
    one, two = (row["trials_per_second"] for row in workers)
    measured = {"workers": workers, "speedup": two / one, "memory": held, "samplers": compared}
    return peaks.header() | {"sweeps": measured}


def throughput(file: Path, workers: int, trials: int) -> Row:
    """Overhead is all of a worker's time, from its first trial on, that is not training."""
    words = [f"sweep.workers={workers}", f"sweep.trials={trials}", *_TINY_EVALUATION]
    start = time.perf_counter()
    rows = _command(file, words, lambda *_: None)["trials"]
    whole = time.perf_counter() - start
    span = max(r["ended_at"] for r in rows) - min(r["ended_at"] - r["wall_seconds"] for r in rows)
    training = sum(row["seconds"] or 0 for row in rows)
    return {
        "workers": workers,
        "trials": len(rows),
        "train_seconds_per_trial": training / len(rows),
        "overhead_seconds_per_trial": (span * workers - training) / len(rows),
        "trials_per_second": len(rows) / span,
        "start_and_exit_seconds": whole - span,
    }


def memory(file: Path, trials: int) -> list[Row]:
    """Measures the memory of the sweep and its workers during each fifth of the trials."""
    seen: list[tuple[int, int]] = []

    def look(process: psutil.Process, folder: Path) -> None:
        with suppress(OSError, psutil.Error):
            size = sum(p.memory_info().rss for p in (process, *process.children(recursive=True)))
            if (summary := json.loads((folder / SUMMARY).read_bytes()))["status"] == "running":
                seen.append((len(summary["trials"]), size))

    words = ["sweep.workers=2", f"sweep.trials={trials}", "total_steps=1", *_TINY_EVALUATION]
    _command(file, words, look)
    rows = []
    for fifth in range(1, 6):
        sizes = [size for count, size in seen if -(-5 * count // trials) == fifth]
        if sizes:
            rows.append({"trials": trials * fifth // 5, "bytes": statistics.median(sizes)})
    return rows


def samplers(file: Path, seeds: range, trials: int) -> Row:
    """Scores each sweep by its winner's mean on fresh seeds. All start from one poor recipe."""
    scores: dict[str, list[float]] = {Settings.sampler: [], "random": []}
    for seed in seeds:
        for sampler, found in scores.items():
            with tempfile.TemporaryDirectory() as folder:
                result = sweep(
                    file,
                    *(f"seed={seed}", f"sweep.sampler={sampler}", f"sweep.trials={trials}"),
                    *("sweep.finalists=3", "sweep.seeds=3", f"hydra.sweep.dir={folder}"),
                    *("total_steps=50_000", "env.num_envs=64", "eval.episodes=64"),
                )
            found.append(result.summary["finalists"][0]["mean"])
    gains = [ours - random for ours, random in zip(*scores.values(), strict=True)]
    return {
        "trials": trials,
        "scores": scores,
        "wins": sum(gain > 0 for gain in gains),
        "mean_gain": statistics.fmean(gains),
        "gain_interval": interval(gains),
    }


def _command(file: Path, words: Sequence[str], look: Callable[[psutil.Process, Path], None]) -> Row:
    """Runs a sweep in a subprocess, and calls `look` regularly until it ends."""
    with tempfile.TemporaryDirectory() as folder:
        words = [f"sweep={file}", *words, f"hydra.sweep.dir={folder}"]
        with background_python("-m", "runner", *words) as process:
            watched = psutil.Process(process.pid)
            while process.returncode is None:
                look(watched, Path(folder))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
        summary: Row = json.loads(Path(folder, SUMMARY).read_bytes())
    return summary
