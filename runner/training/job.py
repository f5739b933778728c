"""One launch of a run: where it goes, and what it starts from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.storage.checkpoint import Checkpoint


@dataclass(frozen=True)
class Job:
    folder: Path  # claimed and locked
    tree: dict[str, Any]  # the config as plain data, to be stored
    command: str  # that asks for this launch
    resume_command: str
    recipe: str | None = None  # the name of the recipe that the config took, if it is known
    initial: Checkpoint | None = None  # of init_from
    reopened: bool = False  # the folder is an earlier launch's
    resumed: Checkpoint | None = None  # None too where that launch left no checkpoint
    working_folder: Path = field(default_factory=Path.cwd)  # before any hydra.job.chdir

    @property
    def first_step(self) -> int:
        return self.resumed.step if self.resumed else 0
