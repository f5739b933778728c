"""Workers on this machine: long-lived processes, each with its own cores or GPU."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import connection
from typing import Any, Literal

from runner.devices.limits import usable_cores
from runner.notices import counted
from runner.orphans import end_with_parent
from runner.search.trials import Death, Event, Order

# A fork server that has imported torch starts a worker in milliseconds. That is safe only on Linux.
_CONTEXT: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_SECONDS_TO_CLOSE = 10
_STATUSES_OF_A_STOP = (-signal.SIGTERM, 255)  # 255: the fork server has exited


@dataclass(frozen=True)
class Share:
    cores: tuple[int, ...]  # empty if the worker is not pinned
    gpu: str | None  # as CUDA_VISIBLE_DEVICES names it


def warm_up() -> None:
    """Starts the fork server, so that it imports torch while this process does."""
    if sys.platform == "linux":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["runner.search.running"])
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


class LocalWorkers:
    def __init__(
        self,
        count: int | Literal["auto"],
        threads: int | Literal["auto"],
        gpus: int,
        notice: Callable[[str], None],
    ) -> None:
        """`gpus` is the number of GPUs to share out, or 0 if the trials use the CPU."""
        usable = usable_cores()
        if count == "auto":
            count = gpus or max(1, usable // (1 if threads == "auto" else threads))
        self.count = count
        self.threads = max(1, usable // count) if threads == "auto" else threads
        self.description = f"{counted(count, 'worker')} with {counted(self.threads, 'thread')}"
        self.description += f", on {counted(min(gpus, count), 'GPU')}" * bool(gpus)
        if count * self.threads > usable:
            notice(f"the workers share {counted(usable, 'core')}, which inflates trials' seconds")
        affinity = getattr(os, "sched_getaffinity", None)
        cores = sorted(affinity(0)) if affinity else []
        self._shares = share_out(count, self.threads, cores, visible_gpus(gpus))
        self._live: dict[int, tuple[Any, Any]] = {}  # a process and its pipe
        self._idle: set[int] = set()

    def start(self, slot: int) -> None:
        ours, theirs = _CONTEXT.Pipe()
        arguments = (theirs, self._shares[slot], dict(os.environ))
        process = _CONTEXT.Process(target=_serve, args=arguments)
        process.start()
        theirs.close()
        self._live[slot] = process, ours

    def send(self, slot: int, order: Order) -> None:
        self._idle.discard(slot)
        with suppress(OSError):  # `wait` reports its death
            self._live[slot][1].send(order)

    def wait(self, seconds: float) -> list[tuple[int, Event]]:
        # Also wait on the sentinel, since a worker's child may keep the pipe open.
        handles = [h for process, pipe in self._live.values() for h in (pipe, process.sentinel)]
        ready, events = connection.wait(handles, seconds), list[tuple[int, Event]]()
        for slot, (process, pipe) in self._live.items():
            if pipe in ready:
                with suppress(EOFError, OSError):
                    events.append((slot, pipe.recv()))
                    self._idle.add(slot)
                    continue
            if pipe in ready or process.sentinel in ready:
                process.join(1)
                if process.exitcode in _STATUSES_OF_A_STOP:
                    time.sleep(1)  # lets the signal reach the sweep too, so that no trial fails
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


def _serve(pipe: Any, share: Share, variables: dict[str, str]) -> None:
    # The sweep handles these. SIGTERM stays, since an env may use it to end its own children.
    for name in ("SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    end_with_parent()
    del sys.argv[1:]  # W&B would record them, including a database's password
    os.environ.clear()  # the fork server's variables may be those of an earlier sweep
    os.environ.update(variables)
    if share.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = share.gpu
    if share.cores and sys.platform == "linux":
        os.sched_setaffinity(0, share.cores)
    from runner.search.running import carry_out, settle_in

    settle_in()
    with suppress(EOFError, ConnectionError):
        pipe.send(None)
        while True:
            pipe.send(carry_out(pipe.recv()))
