"""The sweep's folder. docs/sweeps.md describes its files."""

import os
from pathlib import Path

from runner.errors import InputError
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
