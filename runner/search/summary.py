"""Builds sweep.json, the file that reports read."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from runner import __version__
from runner.search.definition import Definition
from runner.search.file import FORMAT_VERSION
from runner.search.finalists import standings
from runner.search.objective import front, ranked, values
from runner.search.study import Study
from runner.search.trials import Trial

Status = Literal["running", "finished", "stopped", "failed"]


def summarise(
    definition: Definition,
    study: Study,
    folder: Path,
    status: Status,
    seconds: float,
    error: str | None,
    notices: list[str],
) -> dict[str, Any]:
    settings, trials = definition.settings, study.trials
    finalists = standings(trials, study.reruns, settings)
    leaders = [each.number for each in finalists or ranked(trials, settings)[:1]]
    # Another launch's trials may be in another folder.
    here = {f"trials/{path.name}" for path in (folder / "trials").glob("*")}

    def row(trial: Trial) -> dict[str, Any]:
        valued = trial.state == "finished" and settings.objective != "front"
        return {
            "number": trial.number,
            "state": trial.state,
            "reason": trial.outcome.reason,
            "params": trial.params,
            "seed": trial.seed,
            "score": trial.outcome.score,
            "seconds": trial.outcome.seconds,
            "wall_seconds": None if trial.state == "running" else trial.wall_seconds,
            "ended_at": None if trial.state == "running" else trial.ended_at,
            "value": values(trial, settings)[0] if valued else None,
            "folder": trial.folder if trial.folder in here else None,
        }

    return {
        "format_version": FORMAT_VERSION,
        "runner_version": __version__,
        "name": definition.name,
        "status": status,
        "error": error,
        "objective": settings.objective,
        "target": settings.target,
        "sampler": settings.sampler,
        "seconds": seconds,
        "space": definition.plain_space(),
        "trials": list(map(row, trials)),
        "front": [trial.number for trial in front(trials)],
        "finalists": list(map(asdict, finalists)),
        "best": leaders[0] if leaders else None,
        "notices": notices,
    }
