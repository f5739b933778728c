"""Writes the report of an experiment's folder."""

from collections.abc import Callable
from pathlib import Path

from runner.analysis.settings import check_report_settings
from runner.notices import Notices, say_written
from runner.storage.output_file import Destination

__all__ = ["check_report_settings", "write_experiment_report"]


def write_experiment_report(folder: Path, notice: Callable[[str], None]) -> list[Path]:
    """Replaces the report's files in `folder`, and returns their paths."""
    from runner.analysis.findings import gather
    from runner.analysis.page import as_html

    findings = gather([folder], Notices(aloud=False))
    for note in findings.notes:
        notice(note)
    target = Destination(folder / "report.html", force=True)
    with target.writing() as path:
        path.write_bytes(as_html(findings).encode(errors="replace"))
    say_written(target.path)
    return [target.path]
