"""Finds and reads the runs and sweeps below the user's paths."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.analysis.runs import Group, Run, grouped, read_run
from runner.analysis.statistics import Records
from runner.analysis.sweeps import Sweep, importance, read_sweep
from runner.errors import InputError
from runner.notices import Notices
from runner.storage.reading import SWEEP_SUMMARY, folders_in, is_run, read_records

MAX_CURVES = 8  # per plot; more colours could not be told apart


@dataclass(frozen=True)
class SweepReport:
    name: str  # of its folder
    sweep: Sweep
    importance: dict[str, float]
    records: dict[int, Records]  # of the best trials, by number


@dataclass(frozen=True)
class Findings:
    title: str
    runs: list[Run]
    groups: dict[str, list[Group]]  # by env
    sweeps: list[SweepReport]
    notes: list[str]


def gather(paths: Sequence[Path], notices: Notices) -> Findings:
    """Skips an unreadable folder with a note, unless no folder can be read."""
    paths = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 - it takes `..` out
    folders: dict[Path, Path] = {}
    for path in paths:
        for folder in folders_in(path, lambda f: (f / SWEEP_SUMMARY).is_file() or is_run(f)):
            folders.setdefault(folder.resolve(), folder)
    root = _common([folder.parent for folder in folders.values()])
    runs, sweeps, refusals = [], [], []
    for folder in folders.values():
        name = (folder.relative_to(root) if root else folder).as_posix()
        try:
            if (folder / SWEEP_SUMMARY).is_file():
                sweeps.append(_sweep(folder, name, notices))
            else:
                runs.append(read_run(folder, name, notices))
        except InputError as error:
            refusals.append(error)
    if not (runs or sweeps):
        raise refusals[0]
    for refusal in refusals:
        notices(f"left out: {str(refusal).rstrip('.')}")
    title = ", ".join(path.name for path in paths[:3]) + ", ..." * (len(paths) > 3)
    return Findings(title, runs, grouped(runs, notices), sweeps, notices.notes)


def _common(folders: Sequence[Path]) -> Path | None:
    try:
        return Path(os.path.commonpath(folders))
    except ValueError:  # on different drives
        return None


def _sweep(folder: Path, name: str, notices: Notices) -> SweepReport:
    sweep = read_sweep(folder)
    leading = sorted(sweep.ranked(), key=lambda trial: trial.number != sweep.best)[:MAX_CURVES]
    records = {t.number: read_records(folder / t.folder, notices) for t in leading if t.folder}
    return SweepReport(name, sweep, importance(sweep), {n: r for n, r in records.items() if r})
