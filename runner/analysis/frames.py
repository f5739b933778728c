"""Reads runs into pandas DataFrames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.analysis.run_sets import find_folders, note_refusals, read_sets
from runner.analysis.runs import Run
from runner.analysis.scores import final_values
from runner.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_KEYS = ["run", "arm", "env", "seed"]


@dataclass(frozen=True, eq=False)
class Frames:
    """What `runner.read` returns. Both tables start with `run`, `arm`, `env` and `seed`."""

    runs: "pd.DataFrame"  # a row for each run: its results, and its config by dotted keys
    curves: "pd.DataFrame"  # a row for each log record


def read_frames(paths: Sequence[Path], notice: Callable[[str], None]) -> Frames:
    if not paths:
        raise InputError("runner.read needs a folder, as in runner.read('outputs').")
    try:
        import pandas as pd
    except ImportError:
        raise InputError("runner.read needs runner's extra `pandas`: pip install pandas") from None
    folders, refusals = find_folders(paths, sweeps=False), list[InputError]()
    found = [
        (arm, run)
        for each in read_sets(folders, notice, refusals)
        for arms in each.envs.values()
        for arm, runs in arms.items()
        for run in runs
    ]
    if not found:
        raise refusals[0]
    note_refusals(refusals, notice)
    places = {folder: place for place, folder in enumerate(folders.values())}
    found.sort(key=lambda pair: places.get(pair[1].folder or Path(), -1))
    runs = pd.DataFrame([_row(arm, run) for arm, run in found])
    records = [record for _, run in found for record in run.records]
    metrics = pd.DataFrame(records) if records else pd.DataFrame(columns=["step", "seconds"])
    metrics = metrics.rename(columns={key: f"metric.{key}" for key in _KEYS})
    keys = runs.loc[runs.index.repeat([len(run.records) for _, run in found]), _KEYS]
    return Frames(runs, pd.concat([keys.reset_index(drop=True), metrics], axis=1))


def _row(arm: str, run: Run) -> dict[str, Any]:
    nan = float("nan")  # None alone would make a column of objects
    own = {
        "run": run.name,
        "arm": arm,
        "env": run.settings["env"],
        "seed": run.settings.get("seed"),
        "algo": run.settings.get("algo"),
        "policy": run.settings.get("policy"),
        "status": run.status,
        "error": run.note,
        "eval_return": nan if run.score is None else run.score,
        "steps": nan if run.steps is None else run.steps,
        "train_seconds": nan if run.seconds is None else run.seconds,
        "recipe": run.recipe,
        "folder": str(run.folder),
    }
    return own | final_values(run) | run.config | own
