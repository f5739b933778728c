"""Tries restored C++ envs in a forked process, since bad bytes there can crash the whole run."""

import faulthandler
import itertools
import os
import signal
import warnings

from runner.envs.batch import Envs
from runner.envs.random_play import random_play

_STEPS, _SECONDS = 16, 60


def crash_signal(envs: Envs) -> str | None:
    """Takes a few random steps in a copy of the envs. Returns the signal of a crash or a hang."""
    if not hasattr(os, "fork"):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The child needs no other thread.
        child = os.fork()
    if not child:
        try:
            faulthandler.disable()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_SECONDS)
            for _ in itertools.islice(random_play(envs), _STEPS):
                pass
        finally:
            os._exit(0)  # An env's own error is left for the run to report.
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return signal.Signals(-code).name if code < 0 else None
