"""Only the fork server imports this module, once. Every worker then starts with torch imported."""

import gc
import os
import signal
from importlib import import_module

from runner.training.signals import stop_signals

# Slurm signals all of a job's processes. The server must outlast the workers, which save first.
_handlers = {number: signal.signal(number, signal.SIG_IGN) for number in stop_signals()}
del _handlers[signal.SIGINT]  # multiprocessing ignores and restores this one itself
signal.signal(signal.SIGINT, signal.default_int_handler)


def _restore_handlers() -> None:
    while _handlers:
        signal.signal(*_handlers.popitem())


os.register_at_fork(after_in_child=_restore_handlers)
gc.set_threshold(100_000)  # as in runner/__main__.py
import_module("runner.launch.multirun_job")
