"""Times and sizes the replay buffer, and compares it with cpprb's if that is installed."""

import gc
import importlib
from collections.abc import Callable
from functools import partial
from timeit import timeit

import numpy as np
import psutil
import torch

from runner.bench.measure import Row, interleaved
from runner.devices.cpu import torch_threads
from runner.replay import PrioritizedReplay

CAPACITIES = (10**3, 10**4, 10**5, 10**6, 10**7)
_MAX_PEER_CAPACITY = 10**6
_BATCH, _FEATURES, _ROUNDS, _TRIES = 256, 4, 500, 5
_WIDE, _WIDE_ROWS = 512, 50_000


def _filled(capacity: int, features: int, **options: str) -> PrioritizedReplay:
    buffer, count = PrioritizedReplay(capacity, features, **options), min(capacity, 1000)  # type: ignore[arg-type]
    rows, zeros = torch.ones(count, features), torch.zeros(count)
    while len(buffer) < capacity:
        buffer.insert(rows, zeros.long(), zeros, rows, zeros.bool())
    return buffer


def _ours(capacity: int) -> Callable[[], None]:
    buffer, errors = _filled(capacity, _FEATURES), torch.linspace(0.01, 2, _BATCH)
    return lambda: buffer.update_priorities(buffer.sample(_BATCH).indices, errors)


def _theirs(capacity: int) -> Callable[[], None]:
    array, errors = {"shape": _FEATURES}, np.linspace(0.01, 2, _BATCH, dtype=np.float32)
    columns = {"obs": array, "act": {"dtype": np.int64}, "rew": {}, "next_obs": array, "done": {}}
    buffer = importlib.import_module("cpprb").PrioritizedReplayBuffer(capacity, columns, alpha=0.6)
    rows, zeros = np.ones((capacity, _FEATURES), np.float32), np.zeros(capacity)
    buffer.add(obs=rows, act=zeros, rew=zeros, next_obs=rows, done=zeros)
    return lambda: buffer.update_priorities(buffer.sample(_BATCH, 0.4)["indexes"], errors)


def sampling_times(with_peer: bool) -> list[Row]:
    """Times sampling a batch and updating its priorities, from Python, on one thread."""
    rows: list[Row] = []
    for capacity in CAPACITIES:
        sides = {"runner": _ours(capacity)}
        if with_peer and capacity <= _MAX_PEER_CAPACITY:
            sides["cpprb"] = _theirs(capacity)
        timers = {n: partial(timeit, once, gc.enable, number=_ROUNDS) for n, once in sides.items()}
        with torch_threads(1):
            tries = interleaved(timers, _TRIES)
        rows.append({"capacity": capacity} | {name: min(tries[name]) / _ROUNDS for name in sides})
    return rows


def storage_sizes() -> list[Row]:
    """Measures how much a full buffer grows the process, and the observations' part of that."""
    rows = []
    for storage in ("float32", "bfloat16", "uint8"):
        before = psutil.Process().memory_info().rss
        buffer = _filled(_WIDE_ROWS, _WIDE, storage=storage)
        grown = psutil.Process().memory_info().rss - before
        size = sum(t.nbytes for name, t in buffer.state().items() if "observations" in name)
        rows.append({"storage": storage, "process_bytes": grown, "observation_bytes": size})
        del buffer
    return rows
