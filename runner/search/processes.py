"""Workers on this machine: processes that stay warm, each with its own cores or GPU."""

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
from runner.search.trials import Order
from runner.search.workers import Death, News

# With a server that has imported torch and never used it, a new worker costs milliseconds.
# Only on Linux is it safe to go on in such a copy.
_FORKS = sys.platform == "linux"
_CONTEXT: Any = multiprocessing.get_context("forkserver" if _FORKS else "spawn")
_SECONDS_TO_CLOSE = 10
_STATUSES_OF_A_STOP = (-signal.SIGTERM, 255)  # the second, where the server has gone


@dataclass(frozen=True)
class Share:
    cores: tuple[int, ...]  # none, where it is not pinned
    gpu: str | None  # as CUDA_VISIBLE_DEVICES names it


def warm_up() -> None:
    """Lets the server import torch while this process does."""
    if sys.platform == "linux":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["runner.search.running"])
        forkserver.ensure_running()


def share_out(count: int, threads: int, cores: Sequence[int], gpus: Sequence[str]) -> list[Share]:
    """Pins only workers that fill the cores. Fewer would meet other programs on the first ones."""
    pinned = len(cores) - threads < count * threads <= len(cores)
    return [
        Share(
            tuple(cores[place * threads : (place + 1) * threads]) if pinned else (),
            gpus[place % len(gpus)] if gpus else None,
        )
        for place in range(count)
    ]


def visible_gpus(count: int, variables: Mapping[str, str] = os.environ) -> list[str]:
    named = variables.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


class Processes:
    def __init__(
        self,
        count: int | Literal["auto"],
        threads: int | Literal["auto"],
        gpus: int,
        notice: Callable[[str], None],
    ) -> None:
        """`gpus` is how many there are to share out, and 0 where the trials use the CPU."""
        usable = usable_cores()
        if count == "auto":
            count = gpus or max(1, usable // (1 if threads == "auto" else threads))
        self.count = count
        self.threads = max(1, usable // count) if threads == "auto" else threads
        self.description = f"{counted(count, 'worker')} with {counted(self.threads, 'thread')}"
        self.description += f", on {counted(min(gpus, count), 'GPU')}" * bool(gpus)
        if count * self.threads > usable:
            notice(
                f"the workers share {counted(usable, 'core')}, so a trial's seconds are inflated"
            )
        affinity = getattr(os, "sched_getaffinity", None)
        cores = sorted(affinity(0)) if affinity else []
        self._shares = share_out(count, self.threads, cores, visible_gpus(gpus))
        self._live: dict[int, tuple[Any, Any]] = {}  # a process and its pipe
        self._idle: set[int] = set()

    def start(self, place: int) -> None:
        ours, theirs = _CONTEXT.Pipe()
        arguments = (theirs, self._shares[place], dict(os.environ))
        process = _CONTEXT.Process(target=_serve, args=arguments)
        process.start()
        theirs.close()
        self._live[place] = process, ours

    def send(self, place: int, order: Order) -> None:
        self._idle.discard(place)
        with suppress(OSError):  # `wait` tells of its death
            self._live[place][1].send(order)

    def wait(self, seconds: float) -> list[tuple[int, News]]:
        # The sentinel too: a child of the worker's may hold its end of the pipe open.
        handles = [h for process, pipe in self._live.values() for h in (pipe, process.sentinel)]
        ready, news = connection.wait(handles, seconds), list[tuple[int, News]]()
        for place, (process, pipe) in self._live.items():
            if pipe in ready:
                with suppress(EOFError, OSError):
                    news.append((place, pipe.recv()))
                    self._idle.add(place)
                    continue
            if pipe in ready or process.sentinel in ready:
                process.join(1)
                if process.exitcode in _STATUSES_OF_A_STOP:
                    time.sleep(1)  # for the signal to reach the sweep too, so that no trial fails
                news.append((place, Death(_cause(process.exitcode))))
        return news

    def kill(self, place: int) -> None:
        process, pipe = self._live.pop(place)
        self._idle.discard(place)
        process.kill()
        process.join()
        process.close()
        pipe.close()

    def close(self) -> None:
        for place in self._idle:
            self._live[place][1].close()
        for place, (process, _) in list(self._live.items()):
            process.join(_SECONDS_TO_CLOSE if place in self._idle else 0)
            self.kill(place)


def _cause(status: int | None) -> str:
    if status is not None and -status in set(signal.Signals):
        return f"its process was ended by {signal.Signals(-status).name}"
    return f"its process exited with status {status}"


def _serve(pipe: Any, share: Share, variables: dict[str, str]) -> None:
    # The sweep decides what these do. Not so SIGTERM, by which an env may end its own children.
    for name in ("SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    end_with_parent()
    del sys.argv[1:]  # W&B would record them, a database's password too
    os.environ.clear()  # the server's may be an earlier sweep's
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
