"""The run folder. docs/runs.md describes its files."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from runner.errors import InputError

FORMAT_VERSION = 1

CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
CHECKPOINTS = "checkpoints"
CURVE = "curve.png"
SWEEP = "multirun.yaml"  # Hydra's


def require_writable(folder: Path, advice: str) -> None:
    """The folder need not exist yet, and is not made."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}. {advice}") from None


def require_free(folder: Path, key: str) -> None:
    """Refuses a folder that cannot be written, or in which a run would overwrite something."""
    advice = f"Give another folder as {key}=PATH."
    for name in (CONFIG, METRICS, SUMMARY, CHECKPOINTS, CURVE, SWEEP):
        if os.path.lexists(folder / name):
            raise InputError(f"{folder} already holds a run ({name}). {advice}")
    require_writable(folder, advice)


def claim(folder: Path, tree: Mapping[str, Any], key: str = "hydra.run.dir") -> Path:
    """Makes the folder this run's own by creating its config file, which only one process can."""
    require_free(folder, key)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / CONFIG).open("x", encoding="utf-8") as file:
            file.write(f"# format_version: {FORMAT_VERSION}\n{to_yaml(tree)}")
    except OSError as error:
        require_free(folder, key)  # explains it, where another run was quicker
        raise InputError(f"cannot write to {folder}: {error.strerror}.") from None
    return folder.absolute()


def release(folder: Path) -> None:
    """For a run that never started: the folder is free again."""
    (folder / CONFIG).unlink(missing_ok=True)


class _ListsOnOneLine(yaml.SafeDumper):
    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


def to_yaml(tree: Mapping[str, Any]) -> str:
    return yaml.dump(tree, Dumper=_ListsOnOneLine, sort_keys=False, allow_unicode=True, width=100)


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, and never a part."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    write_whole(folder / SUMMARY, json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")
