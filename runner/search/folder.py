"""The sweep's folder. docs/sweeps.md describes its files."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.config.trees import Tree
from runner.errors import InputError
from runner.search.addresses import without_password
from runner.search.definition import Definition
from runner.storage import run_folder
from runner.storage.reading import SWEEP_SUMMARY

DEFINITION = "definition.json"
SUMMARY = SWEEP_SUMMARY
STUDY = "study.db"
BEST = "best.yaml"


def holds_sweep(folder: Path) -> bool:
    return os.path.exists(folder / DEFINITION)  # noqa: PTH110 (which raises for a long name)


def require_free(folder: Path) -> None:
    run_folder.require_free(folder, "hydra.sweep.dir")
    for name in (DEFINITION, SUMMARY, STUDY, BEST, "trials", "finalists"):
        if os.path.lexists(folder / name):
            raise InputError(
                f"{folder} already holds a sweep ({name}). Give another folder as "
                "hydra.sweep.dir=PATH, or use `python -m runner resume`."
            )


def as_stored(definition: Definition) -> Definition:
    storage = definition.settings.storage
    settings = replace(definition.settings, storage=storage and without_password(storage))
    return replace(definition, settings=settings)


def write_definition(folder: Path, definition: Definition) -> None:
    run_folder.write_json(folder / DEFINITION, as_stored(definition).plain())


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    # An indent would make json take its slow path.
    run_folder.write_atomically(
        folder / SUMMARY, json.dumps(summary, allow_nan=False).encode() + b"\n"
    )


def write_best(folder: Path, tree: Tree, about: str) -> None:
    """Writes the whole config, so that a later change of a recipe or default has no effect."""
    run_folder.write_atomically(folder / BEST, run_folder.config_text(tree, about))
