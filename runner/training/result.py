"""What `runner.train` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.storage.run_folder import BEST, CHECKPOINTS


@dataclass(frozen=True)
class Result:
    run_dir: Path
    eval_return: float | None  # None if eval.episodes=0
    summary: dict[str, Any] = field(repr=False)  # the content of summary.json

    @property
    def best(self) -> Path | None:
        return self.run_dir / CHECKPOINTS / BEST if self.summary.get("best") else None

    def __fspath__(self) -> str:
        return str(self.run_dir)
