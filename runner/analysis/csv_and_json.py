"""Writes the report as JSON or CSV. docs/reports.md lists the fields."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from runner.analysis import tables
from runner.analysis.comparison import Comparison
from runner.analysis.findings import Findings
from runner.analysis.runs import Run, differing
from runner.analysis.statistics import iqm_of

FORMAT_VERSION = 1

_COLUMNS = ("name", "status", "score", "steps", "seconds", "note")
_OVERALL = ("iqm", "mean", "difference", "improvement", "p_value", "verdict")


def _fields(run: Run) -> dict[str, Any]:
    return {column: getattr(run, column) for column in _COLUMNS}


def as_json(findings: Findings) -> str:
    content = {
        "format_version": FORMAT_VERSION,
        "runs": [_fields(run) | {"settings": run.settings} for run in findings.runs],
        "groups": [group for each in findings.comparisons for group in _groups(each)],
        "comparisons": [_comparison(each) for each in findings.comparisons],
        "sweeps": [
            {"folder": report.name}
            | asdict(report.sweep)
            | {"importance": report.importance, "front": [t.number for t in report.sweep.front()]}
            for report in findings.sweeps
        ],
        "notes": findings.notes,
    }
    return json.dumps(content, indent=2) + "\n"


def _groups(comparison: Comparison) -> Iterator[dict[str, Any]]:
    """Yields the finished runs of each arm on each env, with an env's best arm first."""
    for env, results in comparison.envs.items():
        arms = {arm: result.runs for arm, result in results.arms.items() if result.runs}
        keys = [key for key in differing(runs[0] for runs in arms.values()) if key != "seed"]
        groups: list[dict[str, Any]] = []
        for arm, runs in arms.items():
            scores = [run.score for run in runs if run.score is not None]
            score, own = iqm_of(scores) if scores else None, runs[0].settings
            groups.append(
                {
                    "env": env,
                    "label": arm,
                    "settings": {key: own[key] for key in keys if key in own},
                    "runs": [run.name for run in runs],
                    "score": score and score.value,
                    "interval": score and score.interval,
                    "seconds": results.arms[arm].seconds,
                }
            )
        sign = comparison.sign
        yield from sorted(groups, key=lambda g: (g["score"] is None, -sign * (g["score"] or 0)))


def _comparison(comparison: Comparison) -> Any:
    arms = {}
    for arm in comparison.arms:
        overall = vars(own) if (own := comparison.overall.get(arm)) else {}
        arms[arm] = {"runs": Counter(run.outcome for run in comparison.runs(arm))} | {
            key: overall.get(key) for key in _OVERALL
        }
    envs = {
        name: {
            "scale": env.scale and [env.scale.zero, env.scale.one],
            "worst": env.scale and env.scale.worst,
            "threshold": env.threshold,
            "curve": env.curve,
            "arms": {
                arm: {"runs": Counter(run.outcome for run in result.runs)}
                | {key: getattr(result, key) for key in ("iqm", "improvement", "reach")}
                for arm, result in env.arms.items()
            },
        }
        for name, env in comparison.envs.items()
    }
    content = {
        "name": tables.title(comparison),
        "metric": comparison.settings.metric,
        "better": comparison.settings.better,
        "baseline": comparison.arms[0],
        "normalised": comparison.normalised,
        "arms": arms,
        "envs": envs,
        "differences": comparison.differences,
        "conclusions": [*tables.verdicts(comparison), *tables.caveats(comparison)],
    }
    # JSON has no infinity, so a threshold that is never reached takes null steps.
    return json.loads(json.dumps(content, default=asdict), parse_constant=lambda _: None)


def as_csv(findings: Findings) -> str:
    """Writes a row for each run and each trial."""
    keys = differing(findings.runs)
    rows = [_fields(run) | {key: run.settings.get(key) for key in keys} for run in findings.runs]
    for report in findings.sweeps:
        for trial in report.sweep.trials:
            name = f"{report.name}#{trial.number}"
            run = Run(name, trial.state, trial.reason, {}, trial.score, None, trial.seconds)
            rows.append(trial.params | _fields(run))
    columns = dict.fromkeys([*_COLUMNS, *(key for row in rows for key in row)])
    writer = csv.writer(written := io.StringIO())
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return written.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool | list | dict):
        return json.dumps(value)
    # A spreadsheet would run it as a formula.
    if isinstance(value, str) and (value.lstrip()[:1] in (*"=+-@",) or value[:1] in (*"\t\r\n",)):
        return f"'{value}"
    return value
