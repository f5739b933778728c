"""Opens a run's folder for a resume, and rewinds it to a checkpoint."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from runner.errors import DamageError, InputError
from runner.storage import checkpoint, provenance, run_folder
from runner.storage.checkpoint import Checkpoint
from runner.storage.reading import read_summary
from runner.storage.run_folder import CHECKPOINTS, CONFIG, CURVE, METRICS, PROVENANCE


@dataclass(frozen=True)
class Saved:
    folder: Path
    tree: dict[str, Any]
    checkpoint: Checkpoint | None  # None if the run ended before its first
    summary: dict[str, Any] | None  # None if it was killed


@contextmanager
def reopened(
    run: Path, read_config: Callable[[Path], dict[str, Any]], notice: Callable[[str], None]
) -> Iterator[Saved]:
    """Locks and reads a run. `run` is its folder or one of its checkpoints."""
    run = run.expanduser().absolute()
    named = run if run.is_file() else None
    folder = run_folder.containing(named.parent if named else run)
    config = folder / CONFIG
    if (folder / run_folder.JOB_LIST).exists():
        raise InputError(f"{folder} holds a multirun. Give it to `python -m runner resume`.")
    if (folder / run_folder.MULTIRUN).exists():
        raise InputError(
            f"{folder} holds a multirun without a {run_folder.JOB_LIST}, as an older runner wrote "
            "them. Resume each of its jobs' folders."
        )
    if not run.exists() or not (config.exists() or checkpoint.by_step(folder)):
        problem = "is not a run's folder" if run.exists() else "does not exist"
        raise InputError(f"{run} {problem}. Give the folder that a run printed when it ended.")
    if not (folder / CHECKPOINTS).exists():
        read_config(config)  # refuses another program's folder before locking it
    if named and named not in checkpoint.by_step(folder).values():
        raise InputError(
            f"{named} is not one of a run's {CHECKPOINTS}/step_*.safetensors. Give one of those or "
            "the run's folder, or start a new run from its policy with init_from=FILE."
        )
    run_folder.require_writable(folder, "Copy the run to a place that can be written.")
    with run_folder.locked(folder, notice):
        found = checkpoint.read_file(named, check_all=True) if named else _newest(folder, notice)
        if found and found.training is None:
            raise InputError(f"{run} holds only the policy. Give an earlier one, or use init_from.")
        tree = found.tree if found and not config.exists() else read_config(config)
        yield Saved(folder, tree, found, read_summary(folder))


def _newest(folder: Path, notice: Callable[[str], None]) -> Checkpoint | None:
    try:
        for found in checkpoint.newest_first(folder, notice, check_all=True):
            if found.training is not None:
                return found
            notice(f"{found.path.name} holds only the policy, so training cannot resume from it")
    except DamageError as damage:
        advice = f"There is no older one. To train again from step 0, move {CHECKPOINTS}/ away."
        raise DamageError(f"{damage} {advice}") from None
    return None


def rewind(
    folder: Path, step: int, tree: dict[str, Any], recipe: str | None, notice: Callable[[str], None]
) -> None:
    """Takes the folder back to the step of a checkpoint. A kill at any point is safe."""
    with run_folder.refusing_unwritable(folder):
        for place in ("", CHECKPOINTS, PROVENANCE):
            for partial in (folder / place).glob(".*.partial"):  # left by a killed `atomic_file`
                partial.unlink()
        provenance.archive_summary(folder)
        (folder / CURVE).unlink(missing_ok=True)
        for later, path in reversed(checkpoint.by_step(folder).items()):
            if later > step:
                notice(f"{path.name} moves to {_set_aside(path).relative_to(folder)}")
        if _drop_records_after(folder / METRICS, step):
            notice(f"the records after step {step:,} are dropped from {METRICS}")
        run_folder.write_config(folder, tree, recipe)


def _set_aside(path: Path) -> Path:
    (folder := path.parent / "set_aside").mkdir(exist_ok=True)
    names = (f"{path.stem}{f'_{n}' * (n > 1)}{path.suffix}" for n in count(1))
    return path.rename(next(folder / name for name in names if not (folder / name).exists()))


def _drop_records_after(path: Path, step: int) -> bool:
    """Also drops an unfinished last line. Returns whether it dropped anything."""
    if not path.exists():
        return False
    with path.open("r+b") as file:
        at = end = 0
        for line in file:
            at += len(line)
            with suppress(LookupError, TypeError, ValueError):
                if line.endswith(b"\n") and json.loads(line)["step"] <= step:
                    end = at
        file.truncate(end)
    return end < at
