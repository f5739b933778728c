"""A worker process that steps some envs. Arrays go through shared memory, commands by pipe."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import tempfile
import types
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import cloudpickle

from runner.envs.python.adapters import Adapter
from runner.envs.python.tracebacks import user_traceback
from runner.errors import EnvError, RunnerError
from runner.orphans import end_with_parent

# Forking is unsafe in a process that has threads or uses a GPU.
CONTEXT = multiprocessing.get_context("spawn")
_STEP, _DONE = b"s", b""
_SECONDS_TO_CLOSE = 2
_SHOW_STACK = getattr(signal, "SIGUSR1", None)


def _serve(name: str, packed: bytes, memory: Any, pipe: Any, stacks: str) -> None:
    for stop in ("SIGINT", "SIGTERM", "SIGHUP"):  # the run handles these, and finishes its update
        if hasattr(signal, stop):
            signal.signal(getattr(signal, stop), lambda *_: None)
    multiprocessing.current_process().daemon = False  # so that the env may start processes
    end_with_parent()
    with Path(stacks).open("w") as file, suppress(EOFError, ConnectionError):
        faulthandler.enable(file, all_threads=False)
        if _SHOW_STACK:
            faulthandler.register(_SHOW_STACK, file, all_threads=False, chain=True)
        try:
            with user_traceback(name):
                adapter = cloudpickle.loads(packed)(memory)
            with closing(adapter):
                while True:
                    pipe.send_bytes(_DONE)
                    pipe.recv_bytes()
                    with user_traceback(name):
                        adapter.step()
        except RunnerError as error:
            pipe.send_bytes(str(error).encode(errors="replace"))


class Worker:
    """`start` builds the adapter on the shared memory. It is pickled by value, for notebooks."""

    def __init__(
        self, name: str, start: Callable[[Any], Adapter], memory: Any, timeout: float
    ) -> None:
        self._name, self._timeout = name, timeout
        packed = cloudpickle.dumps(start)
        self._pipe, theirs = CONTEXT.Pipe()
        handle, self._stacks = tempfile.mkstemp(prefix="runner-worker-")
        os.close(handle)
        self._remove_stacks = weakref.finalize(self, Path(self._stacks).unlink, missing_ok=True)
        self._process = CONTEXT.Process(
            target=_serve, args=(name, packed, memory, theirs, self._stacks), daemon=True
        )
        # Hide __main__, or the worker would run the user's script again.
        main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            self._process.start()
        finally:
            sys.modules["__main__"] = main
            theirs.close()
        # If the worker is never closed, Python would send it SIGTERM at exit and wait forever.
        Finalize(self, self._process.kill, exitpriority=0)

    def step(self) -> None:
        with suppress(ConnectionError):  # `wait` finds out why
            self._pipe.send_bytes(_STEP)

    def wait(self, min_seconds: float = 0) -> None:
        try:
            if not self._pipe.poll(max(self._timeout, min_seconds)):
                if _SHOW_STACK and self._process.pid:
                    os.kill(self._process.pid, _SHOW_STACK)
                    self._process.join(_SECONDS_TO_CLOSE)
                raise self._lost(f"gave no answer in env.timeout={self._timeout:g} seconds")
            answer = self._pipe.recv_bytes()
        except (EOFError, ConnectionError):
            self._process.join(_SECONDS_TO_CLOSE)
            code = self._process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise self._lost(f"died ({cause})") from None
        if answer:
            raise EnvError(answer.decode())

    def _lost(self, how: str) -> EnvError:
        lines = Path(self._stacks).read_text(errors="replace").splitlines()
        ours = next((i for i, line in enumerate(lines) if str(Path(__file__).parent) in line), None)
        return EnvError(
            "\n".join([f"a worker of the env {self._name} {how}.", *filter(None, lines[:ours])])
        )

    def close(self) -> None:
        self._pipe.close()
        self._process.join(_SECONDS_TO_CLOSE)  # for the env's own close()
        self._process.kill()
        self._process.join()
        self._remove_stacks()
