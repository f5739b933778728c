"""Gives a run its own torch settings and random generators, although a process has only one set.

The generators are the global ones of torch, numpy and Python. Runs in different threads take
turns, and each finds this state as it left it.
"""

import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from runner.devices.compute import torch_defaults

_State = tuple[Any, ...]


def _get_state() -> _State:
    generators = torch.get_rng_state(), np.random.get_state(legacy=False), random.getstate()
    return *generators, torch.get_default_dtype(), torch.get_num_threads()


def _set_state(state: _State) -> None:
    torch.set_rng_state(state[0])
    np.random.set_state(state[1])
    random.setstate(state[2])
    torch.set_default_dtype(state[3])
    torch.set_num_threads(state[4])


class _Turn:
    def reset(self) -> None:
        self.holder: int | None = None
        self.queue = threading.Lock()  # held by the thread whose turn is next
        self._lock = threading.Lock()

    def take(self) -> None:
        with self.queue:
            self._lock.acquire()
        self.holder, self._callers_state = threading.get_ident(), _get_state()

    def give_back(self) -> None:
        _set_state(self._callers_state)
        self.holder = None
        self._lock.release()


_turn = _Turn()
_turn.reset()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_turn.reset)  # the holder's thread is not in the child


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Runs the block with seeded global generators, torch's defaults and one torch thread."""
    nested = _turn.holder == threading.get_ident()
    if not nested:
        _turn.take()
    before = _get_state()
    try:
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        torch.set_default_dtype(torch.float32)
        torch.set_num_threads(1)
        with torch_defaults():
            yield
    finally:
        if _turn.holder == threading.get_ident():  # Ctrl-C may have come during another's turn
            _set_state(before) if nested else _turn.give_back()


def let_other_threads_run() -> None:
    """Inside `seeded`, gives a turn to any thread that waits for one."""
    if _turn.queue.locked():
        own = _get_state()
        _turn.give_back()
        _turn.take()
        _set_state(own)
