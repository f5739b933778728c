#!/usr/bin/env python3
"""Kills a multirun at random moments, resumes it each time, and compares it with an unkilled one.

    python scripts/check_multirun_kills.py [--kills 20] [--seed 0] [KEY=VALUE ...]

SIGKILL takes turns to hit the command alone, and the command with all its workers. Overrides
replace the default jobs, and should set a short `checkpoint.interval`. This needs POSIX.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

_JOBS = "env=cartpole,pendulum seed=range(12) total_steps=200000 checkpoint.interval=20000"
_CHEAP = ("device=cpu", "eval.episodes=8", "log.console=quiet")
_FILES = ("config.yaml", "metrics.jsonl", "curve.png", "checkpoints/best.safetensors")

# Starts a command for the length of a block, and gives its process id.
Start = Callable[[Sequence[str]], AbstractContextManager[int]]


@contextmanager
def _in_new_python(words: Sequence[str]) -> Any:
    command = [sys.executable, "-m", "runner", *words]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        yield process.pid


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


def _wait(process: psutil.Process, found: Callable[[], object] = bool) -> None:
    while _is_running(process) and not found():
        time.sleep(0.002)


def _launches(folder: Path) -> int:
    return len(list(folder.glob("*/provenance/launch_???.json")))


def results(folder: Path) -> dict[str, object]:
    found: dict[str, object] = {}
    for job in json.loads((folder / "multirun.json").read_text())["jobs"]:
        run = folder / job["folder"]
        summary = json.loads((run / "summary.json").read_text())
        if summary["status"] != "finished" or not all((run / name).exists() for name in _FILES):
            sys.exit(f"{run} is {summary['status']}, or lacks one of {', '.join(_FILES)}")
        steps = [json.loads(line)["step"] for line in (run / _FILES[1]).read_text().splitlines()]
        found[job["label"]] = summary["weights_sha256"], summary["eval_return"], steps
    return found


def check(place: Path, words: Sequence[str], kills: int, seed: int, start: Start) -> int:
    """Returns the number of jobs that were cut off. It exits if any result differs."""
    whole, rng, done, cut_off = place / "whole", random.Random(seed), 0, 0
    with start(["-m", *words, f"hydra.sweep.dir={whole}"]) as pid:
        _wait(process := psutil.Process(pid), lambda: _launches(whole))
        began = time.perf_counter()
        _wait(process)
        share = (time.perf_counter() - began) / (kills + 1)
    expected = results(whole)
    while done < kills:  # if the multirun finishes first, another begins
        folder = Path(tempfile.mkdtemp(dir=place))
        command = ["-m", *words, f"hydra.sweep.dir={folder}"]
        while True:
            before = _launches(folder)
            with start(command) as pid:
                process = psutil.Process(pid)
                if done < kills:
                    _wait(process, lambda: _launches(folder) > before)  # noqa: B023
                    deadline = time.perf_counter() + rng.uniform(0, share)
                    _wait(process, lambda: time.perf_counter() > deadline)  # noqa: B023
                else:
                    _wait(process)
                if not _is_running(process):
                    break
                family = [process, *process.children(recursive=True)]
                for each in family if done % 2 else family[:1]:
                    with suppress(ProcessLookupError):
                        os.kill(each.pid, signal.SIGKILL)
                for each in family:
                    _wait(each)
            done, command = done + 1, ["resume", str(folder)]
        for label, result in results(folder).items():
            if result != expected[label]:
                sys.exit(f"the job {label} differs from the one that was not killed")
        cut_off += len(list(folder.glob("*/provenance/launch_002.json")))
    return cut_off


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    arguments = parser.parse_args()
    words = [*_CHEAP, *(arguments.overrides or _JOBS.split())]
    with tempfile.TemporaryDirectory() as place:
        cut_off = check(Path(place), words, arguments.kills, arguments.seed, _in_new_python)
    print(f"ok: {arguments.kills} kills cut off {cut_off} jobs, and every job has the same weights")


if __name__ == "__main__":
    main()
