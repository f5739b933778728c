"""Finds a sweep file and reads it. An error names the line."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.config.groups import SWEEPS, sweep_files
from runner.config.values import Checker
from runner.config.yaml_file import ConfigFile, placed, read_file
from runner.errors import InputError, unknown
from runner.search.addresses import without_password
from runner.search.settings import KEYS, checked_setting
from runner.search.space import Dimension, read_dimension
from runner.storage.run_folder import require_readable_version

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SweepFile:
    source: ConfigFile
    settings: dict[str, Any]
    overrides: tuple[str, ...]
    space: tuple[Dimension, ...]
    optional: frozenset[str]  # keys that are searched only where the config has them

    @property
    def origin(self) -> str:
        """The name by which `find` finds this file again, from any working folder."""
        path = self.source.path
        return path.stem if path.parent == SWEEPS else str(path.absolute())


def find(name: str, config_dir: Path | None = None) -> Path:
    if name.lower().endswith((".yaml", ".yml")):
        return Path(os.path.expanduser(name))  # noqa: PTH111 (which raises for an unknown ~user)
    files = sweep_files(config_dir)
    for option in sorted(files, key=lambda option: option != name):
        if option.casefold() == name.casefold():
            return files[option]
    listed = f"Choose from: {', '.join(files)}; or give the path of your own .yaml file."
    raise unknown("sweep", name, files, listed)


def require_readable(path: Path, version: object) -> None:
    require_readable_version(path, version, FORMAT_VERSION)


def read_sweep(path: Path, notice: Callable[[str], None]) -> SweepFile:
    file, checker, settings = read_file(path), Checker(), {}
    version = checker.check("format_version", file.tree.get("format_version", 1), int)
    require_readable(path, version)
    for name, value in file.tree.items():
        with placed(file, str(name)):
            if name not in (known := ("format_version", "overrides", "space", *KEYS)):
                raise unknown("key", str(name), known)
            if name in KEYS:
                settings[name] = checked_setting(name, value, checker)
            if name == "storage" and value and without_password(value) != value:
                raise InputError("a file is no place for a password. Set PGPASSWORD instead.")
    with placed(file, "overrides"):
        overrides = file.tree.get("overrides") or []
        if not isinstance(overrides, list) or not all(isinstance(o, str) for o in overrides):
            raise InputError("overrides must be a list, as in [env=cartpole, total_steps=1e5].")
    with placed(file, "space"):
        if not isinstance(entries := file.tree.get("space"), dict) or not entries:
            raise InputError("the file needs a `space`, with the keys to search indented below it.")
    space, optional = [], set()
    for key, entry in entries.items():
        with placed(file, "space", str(key)):
            space.append(read_dimension(str(key), entry))
            if checker.check(f"{key}.optional", entry.get("optional", False), bool):
                optional.add(key)
    checker.report(notice)
    return SweepFile(file, settings, tuple(overrides), tuple(space), frozenset(optional))
