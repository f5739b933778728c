"""`python -m runner -m ...`, and the ranked table that it ends with."""

from collections.abc import Sequence

from runner.launch.job_list import Outcome
from runner.launch.multirun import Finished, resume_command
from runner.logging.console import duration, short
from runner.notices import runner_line, say
from runner.storage.reading import env_name, is_settled
from runner.text_table import text_table
from runner.training.metrics import Metric


def rank(finished: Finished) -> int:
    """Prints the tables, and returns the exit status."""
    by_env: dict[str, list[Outcome]] = {}  # returns can be compared only within one env
    for outcome in finished.outcomes:
        tree = finished.job_list.bases[outcome.job.base].tree
        by_env.setdefault(env_name(tree), []).append(outcome)
    for env, of_env in by_env.items():
        scores = {finished.job_list.bases[each.job.base].tree["score"] for each in of_env}
        metric = Metric.named(scores.pop() if len(scores) == 1 else "return")
        say(f"\n{env}\n{_table(of_env, metric)}")
    say(f"\nto compare them: {runner_line('report', str(finished.folder))}")
    return name_unfinished(finished)


def name_unfinished(finished: Finished) -> int:
    unfinished = [outcome for outcome in finished.outcomes if outcome.status != "finished"]
    for outcome in unfinished:
        which = f"job {outcome.job.number} ({outcome.job.label})".removesuffix(" ()")
        say(f"error: {which}: {outcome.error or outcome.status}", stderr=True)
    if not all(is_settled(finished.folder / outcome.job.folder) for outcome in unfinished):
        say(f"to try them again: {resume_command(finished.folder, finished.job_list)}", stderr=True)
    return int(bool(unfinished))


def _table(outcomes: Sequence[Outcome], metric: Metric) -> str:
    scored = [outcome for outcome in outcomes if _value(outcome, metric) is not None]
    scored.sort(key=lambda outcome: -metric.sign * (_value(outcome, metric) or 0))
    rows = [_row(rank, outcome, metric) for rank, outcome in enumerate(scored, 1)]
    rows += [_row("-", each, metric) for each in outcomes if _value(each, metric) is None]
    return text_table(rows, left=("status", "overrides"))


def _value(outcome: Outcome, metric: Metric) -> float | None:
    return metric.evaluated(outcome.summary.get("eval") or {})


def _row(rank: int | str, outcome: Outcome, metric: Metric) -> dict[str, object]:
    summary = outcome.summary
    score = summary.get("eval") or {}
    interval = score.get("interval")
    return {
        "rank": rank,
        "job": outcome.job.number,
        metric.name: "-" if (value := _value(outcome, metric)) is None else f"{value:.5g}",
        "return": f"{score['mean']:.5g}" if score else "-",
        "95% interval": "{:.4g} to {:.4g}".format(*interval) if interval else "-",
        "steps": short(summary["steps"]) if summary else "-",
        "time": duration(summary["train_seconds"]) if summary else "-",
        "status": outcome.status,
        "overrides": outcome.job.label,
    }
