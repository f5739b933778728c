"""Shared memory through which a worker shows that its run advances, and is asked to stop."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Pulse(ctypes.Structure):
    _fields_ = (
        ("beats", ctypes.c_uint64),
        ("done", ctypes.c_double),  # the share of the run's updates
        ("stop", ctypes.c_int),  # the number of the signal that the worker's parent has received
    )


def _interrupt(number: int) -> None:
    raise KeyboardInterrupt(number)


_pulse = _UNREAD = Pulse()  # until this process becomes a worker
_stop_handlers: list[Callable[[int], None]] = [_interrupt]


def attach(pulse: Pulse) -> None:
    global _pulse
    _pulse = pulse


def is_attached() -> bool:
    return _pulse is not _UNREAD


def beat(done: float | None = None) -> None:
    """Call it after each update, and after each step of an env that runs in Python."""
    _pulse.beats += 1
    if done is not None:
        _pulse.done = done
    if _pulse.stop:
        _stop_handlers[-1](_pulse.stop)


@contextmanager
def on_stop(handler: Callable[[int], None]) -> Iterator[None]:
    """Outside this block, a request to stop raises KeyboardInterrupt at the next beat."""
    _stop_handlers.append(handler)
    try:
        yield
    finally:
        _stop_handlers.remove(handler)
