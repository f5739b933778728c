"""Only the fork server imports this module, once. Every worker then starts with torch imported."""

import gc
import os
import signal
from importlib import import_module

from runner.training.signals import stop_signals

_POLL_SECONDS = 0.05
_parent = os.getppid()


def _end_with_parent(*_: object) -> None:
    """A command that refuses its input exits at once, and the import must not outlast it."""
    if os.getppid() != _parent:
        os._exit(0)


def _restore_handlers() -> None:
    while _handlers:
        signal.signal(*_handlers.popitem())


# Slurm signals all of a job's processes. The server must outlast the workers, which save first.
_handlers = {number: signal.signal(number, signal.SIG_IGN) for number in stop_signals()}
os.register_at_fork(after_in_child=_restore_handlers)
gc.set_threshold(100_000)  # as in runner/__main__.py
signal.signal(signal.SIGALRM, _end_with_parent)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, _POLL_SECONDS, _POLL_SECONDS)
try:
    for name in ("runner.launch.multirun_job", "filelock", "psutil", "PIL.PngImagePlugin"):
        import_module(name)
finally:
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, _handlers.pop(signal.SIGINT))  # multiprocessing handles this one
