"""Compares runs, or shows a sweep, in one HTML file that needs no account and no network.

examples:
  python -m runner report outputs/DAY/TIME           writes report.html into that folder
  python -m runner report outputs/DAY                every run and sweep below it
  python -m runner report RUN RUN -o compare.html    seeds of one config are aggregated
  python -m runner report outputs --format csv       a row for each run and each trial
"""

from collections.abc import Sequence
from pathlib import Path

from runner.cli.parser import Parser
from runner.errors import unknown
from runner.notices import Notices, say_written
from runner.storage.output_file import destination
from runner.storage.reading import require_folder

_FORMATS = ("html", "csv", "json")


def main(words: Sequence[str]) -> int:
    parser = Parser("report", __doc__)
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a run, a multirun, a sweep, or a folder of them")
    add("-o", "--out", metavar="FILE", help="PATH/report.html; with several paths, ./report.html")
    add("--format", metavar="FORMAT", help="html, csv or json (by the file's suffix, or else html)")
    add("--force", action="store_true", help="replace the file")
    arguments = parser.parse(words)
    if (wanted := arguments.format) is not None and wanted.lower() not in _FORMATS:
        raise unknown("format", wanted, _FORMATS)
    paths = [require_folder(Path(path).expanduser()) for path in arguments.paths]
    suffixes = [f".{name.lower()}" for name in ([wanted] if wanted else _FORMATS)]
    home = Path() if paths[1:] else paths[0]
    target = destination(home, arguments.out, "report", suffixes, arguments.force)

    from runner.analysis.csv_and_json import as_csv, as_json
    from runner.analysis.findings import gather

    findings = gather(paths, Notices())
    if target.suffix == ".html":
        from runner.analysis.page import as_html

        content = as_html(findings)
    else:
        content = (as_csv if target.suffix == ".csv" else as_json)(findings)
    with target.writing() as path:
        path.write_bytes(content.encode(errors="replace"))  # a folder's name need not be Unicode
    say_written(target.path)
    return 0
