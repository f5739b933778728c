"""What `runner.sweep` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class SweepResult:
    sweep_dir: Path
    best: Path  # the winner's recipe, for `config=`
    params: dict[str, Any]  # the winner's
    summary: dict[str, Any] = field(repr=False)  # the content of sweep.json

    def __fspath__(self) -> str:
        """Lets a result be passed wherever its folder can."""
        return str(self.sweep_dir)
