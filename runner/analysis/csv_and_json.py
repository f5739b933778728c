"""Writes the report as JSON or CSV. docs/reports.md lists the fields."""

import csv
import io
import json
from dataclasses import asdict
from typing import Any

from runner.analysis.findings import Findings
from runner.analysis.runs import Run, differing

FORMAT_VERSION = 1

_COLUMNS = ("name", "status", "score", "steps", "seconds", "note")


def _fields(run: Run) -> dict[str, Any]:
    return {column: getattr(run, column) for column in _COLUMNS}


def as_json(findings: Findings) -> str:
    content = {
        "format_version": FORMAT_VERSION,
        "runs": [_fields(run) | {"settings": run.settings} for run in findings.runs],
        "groups": [
            {"env": env} | vars(group) | {"runs": [run.name for run in group.runs]}
            for env, groups in findings.groups.items()
            for group in groups
        ],
        "sweeps": [
            {"folder": report.name}
            | asdict(report.sweep)
            | {"importance": report.importance, "front": [t.number for t in report.sweep.front()]}
            for report in findings.sweeps
        ],
        "notes": findings.notes,
    }
    return json.dumps(content, indent=2) + "\n"


def as_csv(findings: Findings) -> str:
    """Writes a row for each run and each trial."""
    keys = differing(findings.runs)
    rows = [_fields(run) | {key: run.settings.get(key) for key in keys} for run in findings.runs]
    for report in findings.sweeps:
        for trial in report.sweep.trials:
            name = f"{report.name}#{trial.number}"
            run = Run(name, trial.state, trial.reason, {}, trial.score, None, trial.seconds, [])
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
