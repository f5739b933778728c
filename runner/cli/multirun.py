"""`python -m runner -m ...`, and the ranked table that it ends with."""

from collections.abc import Sequence

from runner.config.request import Request
from runner.launch.multirun import Outcome, run_many
from runner.logging.console import duration, short
from runner.notices import Notices, runner_line, say
from runner.storage.reading import env_name
from runner.text_table import text_table


def run_and_rank(requests: Sequence[Request], notices: Notices) -> int:
    folder, outcomes = run_many(requests, notices)
    by_env: dict[str, list[Outcome]] = {}  # returns can be compared only within one env
    for outcome in outcomes:
        by_env.setdefault(env_name(outcome.job.tree), []).append(outcome)
    for env, of_env in by_env.items():
        say(f"\n{env}\n{_table(of_env)}")
    say(f"\nto compare them: {runner_line('report', str(folder))}")
    unfinished = [outcome for outcome in outcomes if outcome.status != "finished"]
    for outcome in unfinished:
        which = f"job {outcome.job.number} ({outcome.job.label})".removesuffix(" ()")
        say(f"error: {which}: {outcome.error or outcome.status}", stderr=True)
    return int(bool(unfinished))


def _table(outcomes: Sequence[Outcome]) -> str:
    scored = [outcome for outcome in outcomes if outcome.summary.get("eval")]
    scored.sort(key=lambda outcome: -outcome.summary["eval_return"])
    rows = [_row(rank, outcome) for rank, outcome in enumerate(scored, 1)]
    rows += [_row("-", outcome) for outcome in outcomes if not outcome.summary.get("eval")]
    return text_table(rows, left=("status", "overrides"))


def _row(rank: int | str, outcome: Outcome) -> dict[str, object]:
    summary = outcome.summary
    score = summary.get("eval") or {}
    interval = score.get("interval")
    return {
        "rank": rank,
        "job": outcome.job.number,
        "return": f"{score['mean']:.5g}" if score else "-",
        "95% interval": "{:.4g} to {:.4g}".format(*interval) if interval else "-",
        "steps": short(summary["steps"]) if summary else "-",
        "time": duration(summary["train_seconds"]) if summary else "-",
        "status": outcome.status,
        "overrides": outcome.job.label,
    }
