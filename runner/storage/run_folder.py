"""The run folder. docs/runs.md describes its files."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from runner.errors import InputError

FORMAT_VERSION = 1

CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
CHECKPOINTS = "checkpoints"
BEST = "best.safetensors"  # among the checkpoints
PROVENANCE = "provenance"
CURVE = "curve.png"
LOCK = ".lock"
SWEEP = "multirun.yaml"  # Hydra's
VERSION_LINE = "# format_version: "  # the first of the config file


def require_writable(folder: Path, advice: str) -> None:
    """The folder need not exist yet, and is not made."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}. {advice}") from None


def require_free(folder: Path, key: str) -> None:
    """Refuses a folder that cannot be written, or in which a run would overwrite something."""
    advice = f"Give another folder as {key}=PATH"
    for name in (SWEEP, CONFIG, METRICS, SUMMARY, CHECKPOINTS, PROVENANCE, CURVE):
        if os.path.lexists(folder / name):
            advice += ", or use `python -m runner resume`" * (name == CONFIG)
            raise InputError(f"{folder} already holds a run ({name}). {advice}.")
    require_writable(folder, f"{advice}.")


def require_readable_version(path: Path, version: object, newest: int = FORMAT_VERSION) -> None:
    if not isinstance(version, int) or version > newest:
        raise InputError(
            f"{path} has format version {version}, and this runner reads up to {newest}. "
            "Upgrade runner."
        )


@contextmanager
def locked(folder: Path, notice: Callable[[str], None]) -> Iterator[None]:
    """Keeps other processes out. The system lets go of the lock when this one dies."""
    import filelock

    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"{folder} is in use by another run, which holds its {LOCK}. Stop that one first."
        ) from None
    except (NotImplementedError, OSError) as error:
        require_writable(folder, "A run needs to.")
        notice(f"nothing keeps a second run out of {folder}, which cannot be locked: {error}")
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claimed(
    folder: Path, tree: Mapping[str, Any], notice: Callable[[str], None], key: str = "hydra.run.dir"
) -> Iterator[Path]:
    """Makes the folder a new run's own, and holds its lock."""
    require_free(folder, key)
    with refusing_unwritable(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, notice):
        require_free(folder, key)  # again: another run may have been quicker
        with refusing_unwritable(folder):
            write_config(folder, tree)
        yield folder.absolute()


@contextmanager
def refusing_unwritable(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.") from None


def release(folder: Path) -> None:
    """For a run that never started: the folder is free again."""
    (folder / CONFIG).unlink(missing_ok=True)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> Any:
        # Bare, text such as 1e3 or 0,5 would be read back as a number, or be refused.
        doubtful = tag.endswith(":str") and re.search(r"^[-+.\d]|\xa0", value)
        return super().represent_scalar(tag, value, "'" if doubtful else style)

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


def to_yaml(tree: Mapping[str, Any]) -> str:
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A reader sees the old file or the new one and never a part, even after a loss of power."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise
    _sync_names(path.parent)


def _sync_names(folder: Path) -> None:
    with suppress(OSError):  # Windows, and some file systems, cannot sync a folder
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def remove_partial_files(folder: Path) -> None:
    """What a process left behind that was killed in `whole_file`."""
    for place in (folder, folder / CHECKPOINTS, folder / PROVENANCE):
        for path in place.glob(".*.partial"):
            path.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def config_text(tree: Mapping[str, Any], *comments: str) -> bytes:
    heading = [f"{VERSION_LINE}{FORMAT_VERSION}", *(f"# {comment}" for comment in comments)]
    return "\n".join([*heading, to_yaml(tree)]).encode()


def write_config(folder: Path, tree: Mapping[str, Any]) -> None:
    write_whole(folder / CONFIG, config_text(tree))


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")
