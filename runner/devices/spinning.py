"""Keeps torch's threads from spinning while other programs need the same cores.

A GNU OpenMP thread spins for some milliseconds between operations, which is fastest on idle cores.
On shared cores it wastes its time slice while the thread that it waits for has no core. The
environment variables that shorten the spin would slow a lone run, and are read only when torch is
imported. OpenMP also shortens the spin when it has more threads than cores, so this module keeps
idle thread teams alive while the cores are contended.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial

import torch

_WINDOW_SECONDS = 0.1
_CONTENDED = 6  # preemptions per thread and window; a thread with its own core has hardly any
_CALM_WINDOWS = 10


def _usage() -> tuple[int, float, float]:
    """Returns this process's preemptions and CPU seconds so far, and the wall clock."""
    import resource  # Windows has no such module.

    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw, time.process_time(), time.monotonic()


@contextmanager
def _in_thread(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """`work` must return once its event is set."""
    done = threading.Event()
    thread = threading.Thread(target=work, args=[done], name="runner.spinning", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _keep_team(done: threading.Event) -> None:
    torch.ones(2**17)  # large enough to be filled in parallel, which gives this thread a team
    done.wait()


def _follow_contention(threads: int, done: threading.Event) -> None:
    teams = len(os.sched_getaffinity(0)) // (threads - 1) - 1
    calm, before = _CALM_WINDOWS, _usage()
    with ExitStack() as kept:
        while not done.wait(_WINDOW_SECONDS):
            now = _usage()
            preemptions, busy, seconds = (a - b for a, b in zip(now, before, strict=True))
            # The run's own threads preempt each other too, but then it still gets all the cores.
            contended = preemptions >= _CONTENDED * threads and busy < (threads - 0.3) * seconds
            before = now
            if contended and calm >= _CALM_WINDOWS:
                for _ in range(max(1, teams)):
                    kept.enter_context(_in_thread(_keep_team))
            calm = 0 if contended else calm + 1
            if calm == _CALM_WINDOWS:
                kept.close()


def spinning_only_alone(threads: int) -> AbstractContextManager[None]:
    if threads > 1 and sys.platform == "linux":  # Only the Linux build of torch has GNU OpenMP.
        return _in_thread(partial(_follow_contention, threads))
    return nullcontext()
