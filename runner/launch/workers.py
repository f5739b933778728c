"""The workers of a multirun or a sweep: long-lived processes, each with its own cores or GPU."""

import atexit
import gc
import itertools
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import connection
from typing import Any, Literal

from runner import heartbeat
from runner.devices.limits import usable_cores
from runner.notices import counted
from runner.orphans import end_with_parent
from runner.training.signals import stop_signals

_MAX_HANDLES = 60  # in one wait. Before Python 3.13, Windows takes at most 63.
_SECONDS_PER_GROUP = 0.002
# A fork server that has imported torch starts a worker in milliseconds. That is safe only on Linux.
_CONTEXT: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_SECONDS_TO_CLOSE = 10
_STATUSES_OF_A_STOP = (-signal.SIGTERM, 255)  # 255: the fork server has exited


@dataclass(frozen=True)
class Death:
    reason: str


@dataclass(frozen=True)
class Note:
    """A message from a worker that is still busy."""

    text: str


@dataclass(frozen=True)
class Share:
    cores: tuple[int, ...]  # empty if the worker is not pinned
    gpu: str | None  # as CUDA_VISIBLE_DEVICES names it


def warm_up() -> None:
    """Starts the fork server, so that it imports torch while this process does other work."""
    if sys.platform == "linux":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["runner.launch.fork_server"])
        forkserver.ensure_running()


def share_out(count: int, threads: int, cores: Sequence[int], gpus: Sequence[str]) -> list[Share]:
    """Pins workers only if they fill the cores. Otherwise they could collide with other jobs."""
    pinned = len(cores) - threads < count * threads <= len(cores)
    return [
        Share(
            tuple(cores[slot * threads : (slot + 1) * threads]) if pinned else (),
            gpus[slot % len(gpus)] if gpus else None,
        )
        for slot in range(count)
    ]


def visible_gpus(count: int, variables: Mapping[str, str] = os.environ) -> list[str]:
    named = variables.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


def _ready(handles: list[Any], seconds: float) -> list[Any]:
    """As `connection.wait`, for any number of handles."""
    groups = [handles[at : at + _MAX_HANDLES] for at in range(0, len(handles), _MAX_HANDLES)]
    if len(groups) <= 1:
        return connection.wait(handles, seconds)
    deadline = time.monotonic() + seconds
    while True:
        ready = [each for group in groups for each in connection.wait(group, _SECONDS_PER_GROUP)]
        if ready or time.monotonic() >= deadline:
            return ready


class LocalWorkers:
    """Each worker answers the orders that it is sent with `task`, which is MODULE:FUNCTION."""

    def __init__(
        self,
        task: str,
        count: int | Literal["auto"],
        threads: int | Literal["auto"],
        gpus: int,
        notice: Callable[[str], None],
        pinned: bool = True,
    ) -> None:
        """`gpus` is the number of GPUs to share out, or 0 if the runs use the CPU."""
        warm_up()
        usable = usable_cores()
        if count == "auto":
            count = gpus or max(1, usable // (1 if threads == "auto" else threads))
        self._task, self.count = task, count
        self.threads = max(1, usable // count) if threads == "auto" else threads
        self.description = f"{counted(count, 'worker')} with {counted(self.threads, 'thread')}"
        self.description += f", on {counted(min(gpus, count), 'GPU')}" * bool(gpus)
        if count * self.threads > usable:
            notice(f"the workers share {counted(usable, 'core')}, which inflates runs' seconds")
        affinity = getattr(os, "sched_getaffinity", None)
        cores = sorted(affinity(0)) if affinity and pinned else []
        self._shares = share_out(count, self.threads, cores, visible_gpus(gpus))
        self._live: dict[int, tuple[Any, Any]] = {}  # a process and its pipe
        self._idle: set[int] = set()
        self.pulses = [_CONTEXT.RawValue(heartbeat.Pulse) for _ in range(count)]

    def start(self, slot: int) -> None:
        ours, theirs = _CONTEXT.Pipe()
        arguments = (self._task, theirs, self.pulses[slot], self._shares[slot], dict(os.environ))
        process = _CONTEXT.Process(target=_serve, args=arguments)
        process.start()
        theirs.close()
        self._live[slot] = process, ours

    def send(self, slot: int, order: object) -> None:
        self._idle.discard(slot)
        self.pulses[slot].done = 0
        with suppress(OSError):  # `wait` reports its death
            self._live[slot][1].send(order)

    def wait(self, seconds: float) -> list[tuple[int, Any]]:
        """Returns events by slot: an answer, a `Note`, a `Death`, or None after a start."""
        # Also wait on the sentinel, since a worker's child may keep the pipe open.
        handles = [h for process, pipe in self._live.values() for h in (pipe, process.sentinel)]
        ready, events = _ready(handles, seconds), list[tuple[int, Any]]()
        for slot, (process, pipe) in self._live.items():
            if pipe in ready:
                with suppress(EOFError, OSError):
                    events.append((slot, event := pipe.recv()))
                    if not isinstance(event, Note):
                        self._idle.add(slot)
                    continue
            if pipe in ready or process.sentinel in ready:
                process.join(1)
                if process.exitcode in _STATUSES_OF_A_STOP:
                    time.sleep(1)  # lets the signal reach this process too, so that no run fails
                events.append((slot, Death(_cause(process.exitcode))))
        return events

    def kill(self, slot: int) -> None:
        process, pipe = self._live.pop(slot)
        self._idle.discard(slot)
        process.kill()
        process.join()
        process.close()
        pipe.close()

    def close(self) -> None:
        for slot in self._idle:
            self._live[slot][1].close()
        for slot, (process, _) in list(self._live.items()):
            process.join(_SECONDS_TO_CLOSE if slot in self._idle else 0)
            self.kill(slot)


def _cause(status: int | None) -> str:
    if status is not None and -status in set(signal.Signals):
        return f"its process was ended by {signal.Signals(-status).name}"
    return f"its process exited with status {status}"


_parent: list[Any] = []  # in a worker, its pipe
_sending = threading.Lock()  # a sink's thread may send a note


def tell_parent(event: object) -> None:
    with _sending, suppress(OSError):  # a parent that has gone needs no answer
        _parent[0].send(event)


def _serve(
    task: str, pipe: Any, pulse: heartbeat.Pulse, share: Share, variables: dict[str, str]
) -> None:
    os.environ.clear()  # the fork server's variables may be those of an earlier launch
    os.environ.update(variables)
    # The parent handles these. SIGTERM stays, since an env may use it to end its own children.
    for number in stop_signals():
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    end_with_parent()
    del sys.argv[1:]  # W&B would record them, including a database's password
    if share.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = share.gpu
    if share.cores and sys.platform == "linux":
        os.sched_setaffinity(0, share.cores)
    heartbeat.attach(pulse)
    _parent.append(pipe)
    carry_out = pkgutil.resolve_name(task)
    settle_in()
    with suppress(EOFError, ConnectionError):
        tell_parent(None)
        for answered in itertools.count():
            order = pipe.recv()
            if answered == 1:  # the first run has imported more, and has filled the caches
                gc.collect()
                gc.freeze()
            tell_parent(carry_out(order))


def settle_in() -> None:
    """Hides the imported objects from the garbage collector, so that each collection is quick."""
    gc.freeze()
    atexit.register(gc.unfreeze)  # a library built with nanobind would report them as leaks
