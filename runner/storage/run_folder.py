"""Claims, locks and writes to a run's folder. docs/runs.md describes its files."""

import functools
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from runner import reuse
from runner.errors import InputError
from runner.scratch import scratch_folder

FORMAT_VERSION = 1

CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
CHECKPOINTS = "checkpoints"
BEST = "best.safetensors"  # in checkpoints/
PROVENANCE = "provenance"
CURVE = "curve.png"
LOCK = ".lock"
MULTIRUN = "multirun.yaml"  # Hydra's
JOB_LIST = "multirun.json"
VERSION_LINE = "# format_version: "  # starts config.yaml

Folder = os.PathLike[str]


class TrackedFolder:
    """A path that follows a locked run folder when the folder is renamed."""

    def __init__(self, path: Path, notice: Callable[[str], None]) -> None:
        self._path, self._identity, self._notice = path, path.stat(), notice

    def __fspath__(self) -> str:
        if not self._is_at(self._path):
            import psutil

            # The system knows the current paths of our open files, such as the lock.
            places = (Path(file.path).parent for file in psutil.Process().open_files())
            self._path = next(filter(self._is_at, places), self._path)
            with suppress(OSError):
                self._path.mkdir(parents=True, exist_ok=True)
                self._identity = self._path.stat()
            self._notice(f"the run's folder was renamed or deleted, and is now {self._path}")
        return str(self._path)

    def _is_at(self, path: Path) -> bool:
        return path.exists() and os.path.samestat(path.stat(), self._identity)


def containing(path: Path) -> Path:
    """Returns the run's folder if `path` is its checkpoints/, and otherwise `path`."""
    is_run = (path / CONFIG).exists() or (path / CHECKPOINTS).exists()
    return path.parent if path.name == CHECKPOINTS and not is_run else path


def require_writable(folder: Path, advice: str) -> None:
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        with scratch_folder(nearest):
            pass
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}. {advice}") from None


def require_free(folder: Path, key: str) -> None:
    advice = f"Give another folder as {key}=PATH"
    for name in (JOB_LIST, MULTIRUN, CONFIG, METRICS, SUMMARY, CHECKPOINTS, PROVENANCE, CURVE):
        if os.path.lexists(folder / name):
            advice += ", or use `python -m runner resume`" * (name in (CONFIG, JOB_LIST))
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
    """Keeps other processes out. The system releases the lock if this process dies."""
    import filelock

    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"{folder} is in use by another run, which holds its {LOCK}. Stop that one first."
        ) from None
    except (NotImplementedError, OSError) as error:
        require_writable(folder, "Give another folder.")
        notice(f"{folder} cannot be locked, so a second run could write to it: {error}")
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claimed(
    folder: Path,
    tree: Mapping[str, Any],
    notice: Callable[[str], None],
    key: str = "hydra.run.dir",
    recipe: str | None = None,
) -> Iterator[Path]:
    """Creates and locks a new run's folder."""
    require_free(folder, key)
    is_new = not folder.exists()
    with refusing_unwritable(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, notice):
        require_free(folder, key)  # again: another run may have been faster
        with refusing_unwritable(folder):
            write_config(folder, tree, recipe)
        try:
            yield (folder := folder.absolute())
        finally:
            with suppress(OSError):  # a run that could not be built leaves no folder
                if is_new and all(path.name == LOCK for path in folder.iterdir()):
                    shutil.rmtree(folder)


@contextmanager
def refusing_unwritable(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.") from None


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> Any:
        # Unquoted, a string such as 1e3 or 0,5 would be read back as a number, or be refused.
        ambiguous = tag.endswith(":str") and re.search(r"^[-+.\d]|\xa0", value)
        return super().represent_scalar(tag, value, "'" if ambiguous else style)

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


def to_yaml(tree: Mapping[str, Any]) -> str:
    """Dumps each top-level key alone, since the jobs of a multirun share most of them."""
    sections = ({name: node} for name, node in tree.items())
    return "".join(
        reuse.once(("yaml", repr(each)), functools.partial(_dump, each)) for each in sections
    )


def _dump(tree: Mapping[str, Any]) -> str:
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A reader sees either the old file or the whole new one, even after a power loss."""
    partial = path.with_name(f".{path.name}.partial")
    # Names that are relative to the open folder stay valid if it is renamed during the write.
    folder = os.open(path.parent, os.O_RDONLY) if os.name == "posix" else None
    source, target = (partial, path) if folder is None else (partial.name, path.name)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(source, target, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(source, dir_fd=folder)
        raise
    finally:
        if folder is not None:
            with suppress(OSError):  # some file systems cannot sync a folder
                os.fsync(folder)
            os.close(folder)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def config_text(tree: Mapping[str, Any], *comments: str) -> bytes:
    heading = [f"{VERSION_LINE}{FORMAT_VERSION}", *(f"# {comment}" for comment in comments)]
    return "\n".join([*heading, to_yaml(tree)]).encode()


def write_config(folder: Path, tree: Mapping[str, Any], recipe: str | None = None) -> None:
    write_atomically(folder / CONFIG, config_text(tree, *([f"recipe: {recipe}"] if recipe else [])))


def noted_recipe(text: str) -> str | None:
    """Returns the recipe's name from the text of a run's config.yaml."""
    noted = re.search(r"^# recipe: (.+)", text, re.MULTILINE)
    return noted[1].strip() if noted else None


def keep_recipe(folder: Path, tree: Mapping[str, Any], recipe: str | None) -> str | None:
    """Notes a new run's recipe in config.yaml. Without a recipe, it returns the noted one."""
    with suppress(OSError):
        noted = noted_recipe((folder / CONFIG).read_text("utf-8", "replace"))
        if not recipe or noted == recipe:
            return noted
        write_config(folder, tree, recipe)
    return recipe


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")
