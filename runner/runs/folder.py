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


def require_free(path: Path, key: str) -> None:
    """Refuses a folder that cannot be written, or in which a run would overwrite something."""
    try:
        names = (CONFIG, METRICS, SUMMARY, CHECKPOINTS, CURVE, SWEEP)
        if taken := [name for name in names if os.path.lexists(path / name)]:
            raise _taken(path, taken[0], key)
        existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise _unwritable(path, error, key) from None


def claim(path: Path, tree: Mapping[str, Any], key: str = "hydra.run.dir") -> Path:
    """Makes the folder this run's own by creating its config file, which only one process can."""
    require_free(path, key)
    try:
        path.mkdir(parents=True, exist_ok=True)
        with (path / CONFIG).open("x", encoding="utf-8") as file:
            file.write(f"# format_version: {FORMAT_VERSION}\n{to_yaml(tree)}")
    except OSError as error:
        if (path / CONFIG).exists() and isinstance(error, FileExistsError):
            raise _taken(path, CONFIG, key) from None
        raise _unwritable(path, error, key) from None
    return path.absolute()


def _taken(path: Path, name: str, key: str) -> InputError:
    return InputError(f"{path} already holds a run ({name}). Give a new folder as {key}=PATH.")


def _unwritable(path: Path, error: OSError, key: str) -> InputError:
    return InputError(
        f"cannot write to {path}: {error.strerror}. Give another folder as {key}=PATH."
    )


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
