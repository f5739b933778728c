"""An algorithm that fails in the way that its config says."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from runner.algos.ppo import PPO, PPOConfig

TARGET = "algo._target_=tests.search.faulty.Faulty"


def entries(start_log):
    lines = start_log.read_text().splitlines() if start_log.exists() else []
    return [line.split() for line in lines]


class Faulty(PPO):
    @dataclass(frozen=True)
    class Config(PPOConfig):
        fault: str = "none"
        start_log: str = ""  # a file that gets a line for each training that begins
        stall_after: int = 10**9  # lines of it

    def update(self, index, progress):
        config = self.config
        if config.start_log and not index:
            with Path(config.start_log).open("a") as file:
                file.write(f"{os.getpid()} {config.learning_rate}\n")
            if len(entries(Path(config.start_log))) == config.stall_after:
                time.sleep(600)
        if config.fault == "raise":
            raise ZeroDivisionError(f"at a rate of {config.learning_rate}")
        if config.fault == "hang":
            time.sleep(600)
        if config.fault == "kill":
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        super().update(index, progress)
        if config.fault == "nan":
            next(self.policy.parameters()).data.fill_(float("nan"))
