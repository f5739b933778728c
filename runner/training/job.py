"""Describes one launch of a run: its folder, and what it starts from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.storage.checkpoint import Checkpoint


@dataclass(frozen=True)
class Job:
    folder: Path  # claimed and locked
    tree: dict[str, Any]  # the config as plain data, to be stored
    command: str  # the command line of this launch
    resume_command: str
    recipe: str | None = None  # its name; a resume reads it from the folder
    initial: Checkpoint | None = None  # from init_from
    reopened: bool = False  # whether this is a resume
    resumed: Checkpoint | None = None  # None if there is no checkpoint to resume from
    working_folder: Path = field(default_factory=Path.cwd)  # before any hydra.job.chdir

    @property
    def first_step(self) -> int:
        return self.resumed.step if self.resumed else 0
