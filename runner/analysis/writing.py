"""Writes the findings in the format that a file's suffix names, and prints the comparisons."""

from collections.abc import Callable

from runner.analysis import tables
from runner.analysis.findings import Findings
from runner.errors import InputError
from runner.notices import say, say_written
from runner.storage.output_file import Destination


def write_report(findings: Findings, target: Destination, notice: Callable[[str], None]) -> None:
    content = _content(findings, target.suffix, notice)
    if isinstance(content, str):
        content = content.encode(errors="replace")  # a folder's name need not be Unicode
    with target.writing() as path:
        path.write_bytes(content)
    say_written(target.path)


def _content(findings: Findings, suffix: str, notice: Callable[[str], None]) -> str | bytes:
    # Imported late: matplotlib takes longer to load than a table takes to write.
    if suffix == ".html":
        from runner.analysis.page import as_html

        return as_html(findings)
    if suffix in (".csv", ".json"):
        from runner.analysis.csv_and_json import as_csv, as_json

        return (as_csv if suffix == ".csv" else as_json)(findings)
    if not findings.comparisons:
        raise InputError(
            f"a {suffix} report compares runs, and there are only sweeps. Use --format html."
        )
    for sweep in findings.sweeps:
        notice(f"the sweep {sweep.name} is not in a {suffix} report. Use --format html")
    if suffix == ".tex":
        from runner.analysis.latex import as_latex

        return as_latex(findings.comparisons, notice)
    from runner.analysis.figures import as_pdf

    return as_pdf(findings.comparisons, notice)


def print_comparisons(findings: Findings) -> None:
    """Leaves out the runs that have only one arm and belong to no experiment."""
    for comparison in findings.comparisons:
        if comparison.name or len(comparison.arms) > 1:
            runs = tables.tally((run.outcome for run in comparison.runs()), "run")
            say(f"{tables.title(comparison)}, {runs}\n\n{tables.as_text(comparison)}\n")
