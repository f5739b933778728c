"""`bench gpu`: compares the fused backend with `backend=torch` on the first CUDA GPU."""

import statistics
from collections.abc import Sequence

import torch

from runner.bench.measure import Row, pick, progress, temporary_run
from runner.bench.peak import Peaks
from runner.devices.compute import Compute
from runner.devices.gpu.interface import KINDS
from runner.devices.machine import this_machine
from runner.devices.placement import kind
from runner.errors import InputError

RUNS = {
    "reference": "env=breakout policy=mingru total_steps=20_000_000 eval.episodes=0",
    "solve": "env=breakout",
    # So many gradient steps that collecting is a small part of the time.
    "rainbow": "env=breakout algo=rainbow algo.minibatch_size=512 algo.updates_per_step=0.1 "
    "algo.learning_starts=0 total_steps=20_000 eval.episodes=0",
}


def _run(words: Sequence[str]) -> Row:
    """Measures rates over the run's second half, after every CUDA graph has been captured."""
    records: list[Row] = []
    with temporary_run(words, lambda record, _: records.append(record)) as result:
        row = pick(result.summary, "backend", "train_seconds", "solved", "notices")
    first, last = records[(len(records) - 1) // 2], records[-1]
    seconds = last["seconds"] - first["seconds"]
    row["steps_per_second"] = (last["step"] - first["step"]) / seconds
    if "updates" in last:
        row["update_seconds"] = seconds / (last["updates"] - first["updates"])
    return row


def measure_gpu(overrides: Sequence[str], seeds: range) -> Row:
    device = next((name for name in this_machine().working() if kind(name) in KINDS), None)
    if device is None:
        raise InputError("bench gpu needs a CUDA GPU. `python -m runner doctor` shows the devices.")
    peaks = Peaks.of_all_cores()
    rows = []
    for name, words in RUNS.items():
        for backend in ("fused", "torch"):
            progress(f"{name}, backend={backend}")
            where = (f"device={device}", f"inference_device={device}", f"backend={backend}")
            runs = [_run([*words.split(), *overrides, *where, f"seed={seed}"]) for seed in seeds]
            timed = runs[0].keys() - {"backend", "solved", "notices"}
            medians = {key: statistics.median(run[key] for run in runs) for key in timed}
            used = "/".join(sorted({run["backend"] for run in runs}))
            rows.append({"run": name, "backend": used, **medians, "runs": runs})
    model = Compute(torch.device(device)).model()
    return peaks.header() | {"gpu": {"model": model, "overrides": [*overrides], "rows": rows}}
