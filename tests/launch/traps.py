"""A user's algorithm that fails on demand, and a Hydra callback."""

import json
import sys

TRAPPED = "algo._target_=traps.Trapped"
SOURCE = """
import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from hydra.experimental.callback import Callback

from runner.algos.ppo import PPO


class Trapped(PPO):
    @dataclass(frozen=True)
    class Config(PPO.Config):
        trap: str = "none"

    def __init__(self, config, *rest):
        super().__init__(config, *rest)
        self.trap = "none" if Path("disarmed").exists() else config.trap

    def update(self, *arguments):
        if self.trap == "raise":
            raise KeyError("a bug")
        if self.trap == "die":
            os._exit(7)
        while self.trap == "hang":
            time.sleep(1)
        if self.trap in ("warn", "interrupt"):
            Path("disarmed").touch()
            number = signal.SIGUSR2 if self.trap == "warn" else signal.SIGINT
            os.kill(multiprocessing.parent_process().pid, number)
            os.kill(os.getpid(), number)  # Slurm and a terminal signal every process
            if "SUBMITIT_EXECUTOR" in os.environ:  # otherwise the tests share this fork server
                os.kill(os.getppid(), number)
            self.trap = "none"
            time.sleep(0.6)
        super().update(*arguments)


class Log(Callback):
    def __init__(self, path):
        self.path = path

    def write(self, *words):
        with open(self.path, "a") as file:
            print(*words, file=file)

    def on_multirun_start(self, config, **_):
        self.write("start")

    def on_job_start(self, config, **_):
        self.write(config.hydra.job.num, config.seed, Path.cwd().name, os.environ["COLOUR"])

    def on_multirun_end(self, config, **_):
        self.write("end")
"""


def with_traps(folder, monkeypatch):
    """The body of a fixture: works in `folder`, from which modules can be imported."""
    monkeypatch.chdir(folder)
    (folder / "traps.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(folder)
    yield
    for module in folder.glob("*.py"):
        sys.modules.pop(module.stem, None)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())
