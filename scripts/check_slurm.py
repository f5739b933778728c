#!/usr/bin/env python3
"""Runs experiments on Slurm through submitit, and compares them with the same runs done here.

    sudo scripts/with_slurm.sh python scripts/check_slurm.py [packs] [limit] [script]

`packs` puts many short runs into each Slurm job. In `limit`, a job meets its time limit, saves and
is requeued. In `script`, Slurm requeues a batch script that holds a whole multirun.
"""

import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

_RUNNER = (sys.executable, "-m", "runner")
_SLURM = ("hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=1")
_SHORT = """
arms: {PPO: [], Short sight: [algo.gamma=0.9]}
envs: [cartpole, acrobot]
seeds: 10
overrides: [device=cpu, total_steps=4e4, eval.episodes=16]
"""
# Its length in seconds does not depend on the machine, so it always meets the limit.
_PACED = """
import time

from runner.algos.ppo import PPO


class Paced(PPO):
    def update(self, *arguments):
        time.sleep(PAUSE)
        super().update(*arguments)
"""
_LONG = """
arms: {Paced: [algo._target_=paced.Paced]}
envs: [cartpole]
seeds: 2
overrides: [device=cpu, total_steps=102400, env.num_envs=32, algo.horizon=32, eval.episodes=16]
"""


def _run(place: Path, *words: str) -> str:
    return subprocess.check_output(words, cwd=place, text=True)


def _summaries(folder: Path) -> list[dict[str, Any]]:
    if (listing := folder / "experiment.json").exists():
        names = [run["folder"] for run in json.loads(listing.read_text())["runs"]]
    else:
        names = [
            job["folder"] for job in json.loads((folder / "multirun.json").read_text())["jobs"]
        ]
    return [json.loads((folder / name / "summary.json").read_text()) for name in names]


def _require(condition: object, problem: str) -> None:
    if not condition:
        sys.exit(f"failed: {problem}")


def _compare(place: Path) -> int:
    here, there = (
        [summary["weights_sha256"] for summary in _summaries(place / name)]
        for name in ("here", "there")
    )
    _require(here == there, "the weights differ from those of the runs without Slurm")
    return len(here)


def _require_resumed(place: Path, cause: str) -> list[int]:
    stops = [json.loads(f.read_text()) for f in place.glob("there/**/launch_*.summary.json")]
    _require(stops, "no run was stopped and resumed")
    for stop in stops:
        _require(stop["ended_by"] == cause, f"a run was ended by {stop['ended_by']}")
        _require(stop["checkpoint_step"] == stop["steps"], "a run did not save when it stopped")
    return [stop["steps"] for stop in stops]


def packs(place: Path) -> str:
    (place / "short.yaml").write_text(_SHORT)
    _run(place, *_RUNNER, "experiment", "short.yaml", "hydra.sweep.dir=here")
    words = [*_SLURM, "multirun.pack=20", "hydra.sweep.dir=there"]
    _run(place, *_RUNNER, "experiment", "short.yaml", *words)
    jobs = len(list(place.glob("there/.submitit/*/*_result.pkl")))
    _require(jobs == 2, f"there were {jobs} Slurm jobs")
    return f"{_compare(place)} runs in {jobs} Slurm jobs"


def limit(place: Path) -> str:
    (place / "long.yaml").write_text(_LONG)
    (place / "paced.py").write_text(_PACED.replace("PAUSE", "0"))
    _run(place, *_RUNNER, "experiment", "long.yaml", "hydra.sweep.dir=here")
    (place / "paced.py").write_text(_PACED.replace("PAUSE", "0.4"))
    # Slurm looks at the time every 30 s, so it warns 30 to 60 s after the start.
    limits = ["hydra.launcher.timeout_min=3", "hydra.launcher.signal_delay_s=120"]
    words = [*_SLURM, *limits, "multirun.pack=2", "hydra.sweep.dir=there"]
    _run(place, *_RUNNER, "experiment", "long.yaml", *words)
    return (
        f"{_compare(place)} runs, saved and requeued at steps {_require_resumed(place, 'SIGUSR2')}"
    )


def script(place: Path) -> str:
    words = [*_RUNNER, "-m", "env=cartpole", "device=cpu", "seed=1,2,3", "total_steps=5e6"]
    _run(place, *words, "hydra.sweep.dir=here")
    line = shlex.join(["srun", *words, "hydra.sweep.dir=there"])
    job = _run(place, "sbatch", "--parsable", "--requeue", "--wrap", line).strip()
    while not any(file.stat().st_size for file in place.glob("there/1/metrics.jsonl")):
        _require(_run(place, "squeue", "--noheader"), "the job has ended early")
        time.sleep(0.2)
    _run(place, "scontrol", "requeue", job)
    while _run(place, "squeue", "--noheader"):
        time.sleep(1)
    return (
        f"{_compare(place)} runs, saved and requeued at steps {_require_resumed(place, 'SIGTERM')}"
    )


def main() -> None:
    checks = {check.__name__: check for check in (packs, limit, script)}
    _require({*sys.argv[1:]} <= checks.keys(), f"the checks are {', '.join(checks)}")
    for name in sys.argv[1:] or checks:
        with tempfile.TemporaryDirectory() as place:
            print(f"ok {name}: {checks[name](Path(place))}, with the same weights", flush=True)


if __name__ == "__main__":
    main()
