#!/usr/bin/env python3
"""Kills a run at random moments, resumes it each time, and compares it with an unkilled run.

    python scripts/check_kills.py [--kills 100] [--seed 0] [KEY=VALUE ...]

The kills take turns to hit start-up, training, and the writing of a checkpoint. If the run finishes
first, it is checked and another begins. Overrides that include `env=` replace the default run, and
should set a short `checkpoint.interval`.
"""

import argparse
import json
import math
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from runner.cli.main import main as command
from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.notices import ignore_note

# Checkpoints and records fall on different updates, and some on the same.
_RUN = (
    "env=breakout policy=mingru policy.hidden_size=16 env.num_envs=64 algo.minibatch_size=512 "
    "total_steps=1e6 log.interval=6144 checkpoint.interval=4096"
)
_CHEAP = ("device=cpu", "threads=1", "eval.episodes=4", "log.console=quiet", "log.curve=false")
_MOMENTS = ("start-up", "training", "writing")
# This process has imported everything and started no thread, so a fork of it starts at once.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


def _launch(words: Sequence[str], log: Path) -> None:
    with log.open("a", buffering=1) as sys.stderr:
        sys.exit(command(words))


def start(folder: Path, words: Sequence[str]) -> BaseProcess:
    """Resumes the run if it has begun, and otherwise repeats the first command."""
    begun = (folder / "config.yaml").exists()
    words = ["resume", str(folder)] if begun else [*words, f"hydra.run.dir={folder}"]
    process: BaseProcess = _CONTEXT.Process(target=_launch, args=(words, _log(folder)))
    process.start()
    return process


def _log(folder: Path) -> Path:
    return folder.with_suffix(".log")


def finish(process: BaseProcess, folder: Path) -> dict[str, Any]:
    process.join()
    if process.exitcode:
        sys.exit(f"a launch exited with {process.exitcode}:\n{_log(folder).read_text()}")
    return dict(json.loads((folder / "summary.json").read_text()))


def wait_for(process: BaseProcess, found: Callable[[], object]) -> None:
    while process.is_alive() and not found():
        time.sleep(0.0002)


def records(folder: Path) -> list[dict[str, float]]:
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [{k: v for k, v in json.loads(line).items() if "second" not in k} for line in lines]


def compare(folder: Path, whole: Path) -> None:
    ours, theirs = (json.loads((path / "summary.json").read_text()) for path in (folder, whole))
    for key in ("status", "steps", "weights_sha256", "eval_return", "best"):
        if ours[key] != theirs[key]:
            sys.exit(f"{key} is {ours[key]}, and {theirs[key]} in the run that was not killed")
    for one, other in zip(records(folder), records(whole), strict=True):
        if one.keys() != other.keys() or not all(
            math.isclose(one[name], other[name], rel_tol=1e-9) for name in one
        ):
            sys.exit(f"a record is {one}, and {other} in the run that was not killed")
    if litter := [*folder.rglob("*.partial"), *folder.glob("checkpoints/set_aside/*")]:
        sys.exit(f"{litter[0].name} was left behind, or was found damaged")


def kill_once(folder: Path, words: Sequence[str], moment: str, delay: float) -> str | None:
    """Returns what the kill hit, or None if the run finished first."""

    def launches() -> int:
        return len(list(folder.glob("provenance/launch_???.json")))

    def writing() -> bool:
        return any(folder.glob("checkpoints/.*.partial"))

    before, process = launches(), start(folder, words)
    if moment != "start-up":
        wait_for(process, lambda: launches() > before)
    process.join(delay)
    if moment == "writing":
        wait_for(process, writing)
    process.kill()
    process.join()
    if process.exitcode in (0, 1, 2):
        finish(process, folder)
        return None
    return "start-up" if launches() == before else "writing" if writing() else "training"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    arguments = parser.parse_args()
    own = any(word.startswith("env=") for word in arguments.overrides)
    words = [*_CHEAP, *(() if own else _RUN.split()), *arguments.overrides]
    check_run(
        compose_tree(words), ignore_note
    )  # which also warms the caches that each fork inherits

    rng, hits = random.Random(arguments.seed), Counter[str]()
    with tempfile.TemporaryDirectory() as place:
        whole, began = Path(place, "whole"), time.perf_counter()
        summary = finish(start(whole, words), whole)
        start_up = time.perf_counter() - began - summary["train_seconds"]
        share = 2 * summary["train_seconds"] / arguments.kills
        runs = 0
        while hits.total() < arguments.kills:
            folder, runs = Path(place, f"killed{runs}"), runs + 1
            while hits.total() < arguments.kills:
                moment = _MOMENTS[hits.total() % len(_MOMENTS)]
                delay = rng.uniform(0, start_up if moment == "start-up" else share)
                if not (hit := kill_once(folder, words, moment, delay)):
                    break
                hits[hit] += 1
            finish(start(folder, words), folder)
            compare(folder, whole)
    where = ", ".join(f"{hits[moment]} in {moment}" for moment in _MOMENTS)
    print(f"ok: {hits.total()} kills ({where}) over {runs} run{'s' * (runs > 1)}")
    print(f"the same metrics, and weights_sha256 {summary['weights_sha256']}")


if __name__ == "__main__":
    main()
