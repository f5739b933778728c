"""Slurm requeues a job by running its script again. A mark lets a command find its own run."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from runner.storage.run_folder import CONFIG, refusing_unwritable, write_atomically

_MARK = ".slurm"


def _mark(words: Sequence[str]) -> bytes | None:
    """Returns a digest that stays the same for one command of one job across requeues."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return None
    facts = [os.environ.get("SLURM_CLUSTER_NAME"), job, *words]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest().encode()


def leave_mark(folder: Path, words: Sequence[str]) -> None:
    if mark := _mark(words):
        with refusing_unwritable(folder):
            write_atomically(folder / _MARK, mark)


def requeued() -> bool:
    return os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0")


def earlier_run(folders: Iterable[Path], words: Sequence[str]) -> Path | None:
    """Returns the newest of `folders` that this command of this job has made."""
    mark, paths = _mark(words), (folder / _MARK for folder in folders)
    ours = [
        path
        for path in paths
        if os.access(path, os.R_OK)
        and path.read_bytes() == mark
        and path.with_name(CONFIG).exists()
    ]
    return max(ours, key=lambda path: path.stat().st_mtime).parent if ours else None
