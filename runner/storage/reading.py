"""Finds saved runs, and reads their records and summaries. None of this needs torch."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.errors import InputError
from runner.storage.run_folder import CONFIG, METRICS, SUMMARY, VERSION_LINE

ERROR = "error.txt"  # in a job's folder: why it ended, if its summary does not say
SWEEP_SUMMARY = "sweep.json"
_ADVICE = "Give the folder of a run, a multirun or a sweep, or a folder that holds some."


def read_summary(folder: Path) -> dict[str, Any] | None:
    """Returns None if the run is still training or was killed."""
    try:
        return dict(json.loads((folder / SUMMARY).read_bytes()))
    except (OSError, TypeError, ValueError):
        return None


def is_settled(folder: Path) -> bool:
    """Tells whether a job has its result. One that has diverged would only diverge again."""
    summary = read_summary(folder) or {}
    diverged = str(summary.get("error")).startswith("training diverged")
    return summary.get("status") == "finished" or diverged


def read_error(folder: Path) -> str | None:
    with suppress(OSError):
        error = (folder / ERROR).read_text("utf-8", "replace").strip()
        return None if is_settled(folder) else error
    return None


def read_records(folder: Path, notice: Callable[[str], None]) -> list[dict[str, float]]:
    """Ignores an unfinished last line, which a live or killed run may have."""
    path, records = folder / METRICS, []
    try:
        content = path.read_bytes() if path.exists() else b""
    except OSError as error:
        notice(f"cannot read {path}: {error.strerror}")
        return []
    *lines, _ = content.decode("utf-8-sig", "replace").split("\n")
    for line in lines:
        try:
            record = json.loads(line)
            # Nearly every record is all numbers, and this finds that out without a Python loop.
            if not (
                {*map(type, record.values())} <= {int, float} and is_number(sum(record.values()))
            ):
                record = {name: value for name, value in record.items() if is_number(value)}
        except (AttributeError, OverflowError, ValueError):
            continue
        if "step" in record and "seconds" in record:
            records.append(record)
    if damaged := len(lines) - len(records):
        notice(f"{path} has lines that are not records, which are skipped: {damaged}")
    return records


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def flat(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens a config to dotted keys, as overrides name them."""
    found: dict[str, Any] = {}
    for name, node in tree.items():
        key = f"{prefix}{name}"
        found |= flat(node, f"{key}.") if isinstance(node, dict) else {key: node}
    return found


def env_name(tree: Mapping[str, Any]) -> str:
    keys = env if isinstance(env := tree.get("env"), Mapping) else {}
    return str(keys.get("id") or keys.get("source") or keys.get("name"))


def is_run(folder: Path) -> bool:
    """Reads the first line, because other programs write a config.yaml too."""
    try:
        with (folder / CONFIG).open(encoding="utf-8-sig", errors="replace") as file:
            return file.readline().startswith(VERSION_LINE)
    except OSError:
        return False


def require_folder(path: Path) -> Path:
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a long name
        problem = "is not a folder" if os.path.lexists(path) else "does not exist"
        raise InputError(f"{path} {problem}. {_ADVICE}")
    return path


def folders_in(path: Path, wanted: Callable[[Path], bool] = is_run) -> list[Path]:
    """Searches `path` and all its subfolders, and raises if it finds none."""

    def walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
        if wanted(folder):
            yield folder
        elif (real := folder.resolve()) not in seen:  # a link may lead back up
            seen.add(real)
            # Shorter names first, so that job 2 comes before job 10.
            for inner in sorted(folder.iterdir(), key=lambda p: (len(p.name), p.name)):
                if not inner.name.startswith(".") and inner.is_dir():
                    yield from walk(inner, seen)

    try:
        found = list(walk(require_folder(path), set()))
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
    if not found:
        raise InputError(f"{path} holds no run. {_ADVICE}")
    return found
