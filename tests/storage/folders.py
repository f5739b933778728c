"""Functions that make, read and damage run folders."""

import json
import shutil
import signal
from pathlib import Path

import pytest
import safetensors
import safetensors.torch

from runner.storage import tensor_file

FORMAT_1 = Path(__file__).parent / "format_1"
# 128 steps an update, in episodes that run across the updates.
SMALL = (
    *("env.length=7", "env.memory=1", "env.num_envs=16", "algo.horizon=8"),
    *("algo.minibatch_size=64", "policy.hidden_size=8", "threads=1", "eval.episodes=0"),
)


def format_1(tmp_path):
    """Copies a finished run that has checkpoints at steps 10,240 and 20,480."""
    return shutil.copytree(FORMAT_1, tmp_path / "run")


def records(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def untimed(folder):
    return [{k: v for k, v in record.items() if "second" not in k} for record in records(folder)]


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def checkpoints(folder):
    return sorted(folder.glob("checkpoints/step_*"))


def steps_saved(folder):
    return [int(path.stem.removeprefix("step_")) for path in checkpoints(folder)]


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


def ctrl_c_at(step):
    def callback(record, policy):
        if record["step"] >= step:
            signal.raise_signal(signal.SIGINT)

    return callback


def stopped(train, step, *overrides, **keywords):
    """Trains until Ctrl-C comes, at the first record from `step`."""
    with pytest.raises(KeyboardInterrupt):
        train(*overrides, callback=ctrl_c_at(step), **keywords)


def rewrite(path, change_metadata=dict, change_tensors=dict):
    """Changes a checkpoint and gives it valid checksums, as another version would."""
    with safetensors.safe_open(path, "pt") as file:
        metadata = change_metadata(file.metadata())
    tensor_file.write(path, change_tensors(safetensors.torch.load(path.read_bytes())), metadata)


def flip_bit(path, at, bit=0):
    data = bytearray(path.read_bytes())
    data[at] ^= 1 << bit
    path.write_bytes(data)
