"""Slurm requeues a job by running its script again. A mark lets a command find its own run."""

import glob
import hashlib
import json
import os
import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from runner.config.hydra_source import hydra_errors
from runner.storage.run_folder import CONFIG, JOB_LIST, refusing_unwritable, write_atomically

_MARK = ".slurm"
_WILDCARD = "\ue000"  # stands for a glob's *, in a path that may hold a * of its own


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


class _AnyTime(dict[tuple[str, ...], str]):
    """A cache for the resolver `now` that answers with wildcards in place of the time."""

    def __missing__(self, arguments: tuple[str, ...]) -> str:
        return re.sub("%.", _WILDCARD, arguments[0])


def earlier_folder(config: DictConfig, key: str, words: Sequence[str]) -> Path | None:
    """After a requeue, finds this command's folder among all that `key` could have named."""
    if not requeued():
        return None
    config = deepcopy(config)
    OmegaConf.get_cache(config)["now"] = _AnyTime()
    with hydra_errors():
        pattern = re.sub(f"{_WILDCARD}+", "*", glob.escape(str(OmegaConf.select(config, key))))
    mark, paths = _mark(words), (Path(folder, _MARK) for folder in glob.glob(pattern))  # noqa: PTH207
    ours = [
        path
        for path in paths
        if os.access(path, os.R_OK)
        and path.read_bytes() == mark
        and any(path.with_name(name).exists() for name in (CONFIG, JOB_LIST))
    ]
    return max(ours, key=lambda path: path.stat().st_mtime).parent if ours else None
