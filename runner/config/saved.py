"""The config file that a run has written, as plain data. It needs no torch, and runs no code."""

from pathlib import Path
from typing import Any

from runner.config.files import read_file
from runner.config.source import saved_version
from runner.errors import InputError
from runner.storage.run_folder import VERSION_LINE, require_readable_version


def saved_config(path: Path) -> dict[str, Any]:
    file = read_file(path)
    if (version := saved_version(file)) is None:
        raise InputError(f"{path} is not a run's config, which starts with '{VERSION_LINE}'.")
    require_readable_version(path, version)
    return file.tree
