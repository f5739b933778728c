"""The command line in a process of its own, forked from one that has already imported torch."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from runner.cli.main import main

# For a new interpreter: this checkout comes first.
PYTHONPATH = os.pathsep.join(
    filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")])
)
_CONTEXT = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_CONTEXT.set_forkserver_preload(["pytest", "runner.launch.single_run", "runner.launch.resume"])


def _run(words, folder, variables, log, prepare):
    os.chdir(folder)
    os.environ.update(variables)
    with log.open("ab") as file:
        for number in (1, 2):
            os.dup2(file.fileno(), number)
    if prepare:
        prepare()
    sys.exit(main(words))


class Command:
    def __init__(self, process, log):
        self._process, self._log, self.pid = process, log, process.pid

    @property
    def output(self):
        return self._log.read_text()

    def status(self):
        self._process.join(120)
        return self._process.exitcode

    def wait_for(self, found):
        deadline = time.monotonic() + 120
        while not found():
            assert time.monotonic() < deadline
            assert self._process.is_alive(), self.output
            time.sleep(0.02)


@contextmanager
def started(folder, words, prepare=None, **variables):
    """`prepare` is called in the new process, before the command."""
    with tempfile.TemporaryDirectory() as place:
        (log := Path(place, "output")).touch()
        arguments = (words, folder, os.environ | variables, log, prepare)
        process = _CONTEXT.Process(target=_run, args=arguments)
        process.start()
        try:
            yield Command(process, log)
        finally:
            process.kill()
            process.join()


def has_records(folder):
    return lambda: any(path.stat().st_size for path in folder.rglob("metrics.jsonl"))


def heed_ctrl_c():
    """A shell ignores it in a job that it starts in the background."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def break_stdout():
    """As `| head` leaves it."""
    reading, writing = os.pipe()
    os.close(reading)
    os.dup2(writing, 1)


def limit_files():
    """The system refuses to let a file grow past 6 kB, as on a disk that is nearly full."""
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))
