"""Gives each run its score in the chosen metric."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from runner.analysis.run_sets import RunSet
from runner.analysis.runs import Run
from runner.analysis.settings import ReportSettings
from runner.errors import unknown
from runner.storage.reading import is_number

RETURNS = ("eval_return", "episode_return")
_LAST_SHARE = 0.1  # of a run's steps, over which a training metric is averaged


def final_values(run: Run) -> dict[str, float]:
    """Returns the numbers in summary.json. Those of the final evaluation are named `eval_KEY`."""
    evaluation = _mapping(run.summary.get("eval"))
    values = {f"eval_{key}": mean for key, mean in _mapping(evaluation.get("metrics")).items()}
    values |= {"eval_length": evaluation.get("mean_length")} | run.summary
    values.pop("format_version", None)
    return {name: value for name, value in values.items() if is_number(value)}


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def score_of(run: Run, metric: str) -> float | None:
    if run.status != "finished":
        return None
    if (final := final_values(run).get(metric)) is not None:
        return final
    logged = [record for record in run.records if metric in record]
    if not logged or metric.startswith("eval_"):  # only the final evaluation is a score
        return None
    start = logged[-1]["step"] * (1 - _LAST_SHARE)
    return fmean([r[metric] for r in logged if r["step"] > start] or [logged[-1][metric]])


def describe_score(runs: Sequence[Run], metric: str) -> str:
    if metric.startswith("eval_"):
        return f"{metric}, from the final evaluation"
    if any(metric in final_values(run) for run in runs):
        return f"{metric}, at the end of the run"
    return f"{metric}, averaged over the last tenth of the training"


def curve_metric(runs: Sequence[Run], metric: str) -> str | None:
    """Returns what shows the score's progress: `episode_KEY` may stand in for `eval_KEY`."""
    finished = [run for run in runs if run.status == "finished"] or runs
    if finished and all(_logs(run, metric) for run in finished):
        return metric
    names = [f"episode_{metric.removeprefix('eval_')}"] * metric.startswith("eval_")
    return next((n for n in (*names, metric) if any(_logs(run, n) for run in runs)), None)


def _logs(run: Run, metric: str) -> bool:
    return any(metric in record for record in run.records)


def scored(
    runs: RunSet, settings: ReportSettings, notice: Callable[[str], None]
) -> tuple[RunSet, ReportSettings]:
    """Returns the runs with their scores, and the settings with the metric that was used."""
    finished = [run for run in runs.runs if run.status == "finished"]
    has_evaluation = any("eval_return" in final_values(run) for run in finished)
    if settings.metric == "eval_return" and finished and not has_evaluation:
        notice(f"no run on {', '.join(runs.envs)} was evaluated, so the score is episode_return")
        settings = replace(settings, metric="episode_return")
    envs = {
        env: {
            arm: [replace(run, score=score_of(run, settings.metric)) for run in own]
            for arm, own in arms.items()
        }
        for env, arms in runs.envs.items()
    }
    return replace(runs, envs=envs), settings


def require_metric(runs: Sequence[Run], metric: str) -> None:
    """Refuses a name that no run knows. Until a run has finished, that cannot be told."""
    if metric in RETURNS or not any(run.status == "finished" for run in runs):
        return
    if not any(metric in final_values(run) or _logs(run, metric) for run in runs):
        names = {
            name for run in runs for each in (final_values(run), *run.records) for name in each
        }
        raise unknown("metric", metric, sorted(names))
