"""A worker process that steps some envs. Arrays go through shared memory, commands by pipe."""

import faulthandler
import multiprocessing
import os
import pickle
import random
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
import numpy as np

from runner.envs.python.host import Host
from runner.envs.python.tracebacks import user_traceback
from runner.errors import EnvError, RunnerError
from runner.orphans import end_with_parent

# Forking is unsafe in a process that has threads or uses a GPU.
CONTEXT = multiprocessing.get_context("spawn")
# The command to step, and its answer if all went well. Every other message is a pickle: a
# command is a method of `Host` with its arguments, and an answer is its result and its error.
_STEP = b""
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
        random.seed(0)  # as in the probe, for a module that draws numbers when it is imported
        np.random.seed(0)
        try:
            with user_traceback(name):
                host = cloudpickle.loads(packed)(memory)
        except RunnerError as error:
            pipe.recv_bytes()
            pipe.send_bytes(pickle.dumps((None, str(error))))
            return
        with closing(host):
            while True:
                pipe.send_bytes(_answer(name, host, pipe.recv_bytes()))


def _answer(name: str, host: Host, command: bytes) -> bytes:
    try:
        with user_traceback(name):
            if command == _STEP:
                host.adapter.step()
                return _STEP
            method, arguments = pickle.loads(command)
            answer: bytes = cloudpickle.dumps((getattr(host, method)(*arguments), None))
            return answer
    except RunnerError as error:
        return pickle.dumps((None, str(error)))


class Worker:
    """`start` builds the host on the shared memory. It is pickled by value, for notebooks."""

    def __init__(
        self, name: str, start: Callable[[Any], Host], memory: Any, timeout: float
    ) -> None:
        self._name, self._timeout = name, timeout
        self._busy = False  # whether an answer is outstanding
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
        self._send(_STEP)

    def ask(self, method: str, *arguments: Any) -> None:
        """Calls a method of the worker's `Host`. `wait` returns the result."""
        self._send(cloudpickle.dumps((method, arguments)))

    def _send(self, command: bytes) -> None:
        self._busy = True
        try:  # noqa: SIM105, because `suppress` would slow every step down
            self._pipe.send_bytes(command)
        except ConnectionError:
            pass  # `wait` finds out why

    def wait(self, min_seconds: float = 0) -> Any:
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
        self._busy = False
        if answer == _STEP:
            return None
        result, error = pickle.loads(answer)
        if error:
            raise EnvError(error)
        return result

    def _lost(self, how: str) -> EnvError:
        lines = Path(self._stacks).read_text(errors="replace").splitlines()
        ours = next((i for i, line in enumerate(lines) if str(Path(__file__).parent) in line), None)
        return EnvError(
            "\n".join([f"a worker of the env {self._name} {how}.", *filter(None, lines[:ours])])
        )

    def close(self) -> list[str]:
        """Ends the process, and returns the notes about envs that failed to close."""
        notes = []
        try:
            if not self._busy and not self._pipe.closed:
                self.ask("close")
                with suppress(EnvError):  # the worker has died, and nothing more is needed of it
                    if self._pipe.poll(_SECONDS_TO_CLOSE):
                        notes = self.wait()
            self._pipe.close()
            self._process.join(_SECONDS_TO_CLOSE)  # the envs' own close() may still be running
        finally:
            self._process.kill()
            self._process.join()
            self._remove_stacks()
        return notes
