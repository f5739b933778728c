"""Writes the report of an experiment's folder."""

from collections.abc import Callable
from pathlib import Path

from runner.notices import Notices
from runner.storage.output_file import Destination


def write_experiment_report(folder: Path, notice: Callable[[str], None]) -> list[Path]:
    """Prints the comparison, replaces the report's files in `folder`, and returns their paths."""
    from runner.analysis.findings import gather
    from runner.analysis.writing import print_comparisons, write_report

    findings = gather([folder], Notices(aloud=False))
    for note in findings.notes:
        notice(note)
    print_comparisons(findings)
    paths = [folder / f"report.{suffix}" for suffix in ("html", "pdf", "tex")]
    for path in paths:
        write_report(findings, Destination(path, force=True), notice)
    return paths
