"""Compares runs, or shows a sweep: in one HTML file, or as figures and a table for a paper.

examples:
  python -m runner report outputs/DAY/TIME           writes report.html into that folder
  python -m runner report outputs/DAY                every run, experiment and sweep below it
  python -m runner report RUN RUN -o compare.html    seeds of one config are aggregated
  python -m runner report FOLDER --format pdf        vector figures, one on each page
  python -m runner report FOLDER --format tex        the tables, for LaTeX
  python -m runner report outputs --format csv       a row for each run and each trial
  python -m runner report FOLDER --metric eval_length --better lower
"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.cli.parser import Parser
from runner.errors import InputError, unknown
from runner.notices import Notices
from runner.storage.output_file import destination
from runner.storage.reading import require_folder

_FORMATS = ("html", "csv", "json", "pdf", "tex")


def main(words: Sequence[str]) -> int:
    arguments = _parser().parse(words)
    if (wanted := arguments.format) is not None and wanted.lower() not in _FORMATS:
        raise unknown("format", wanted, _FORMATS)
    paths = [require_folder(Path(path).expanduser()) for path in arguments.paths]
    suffixes = [f".{name.lower()}" for name in ([wanted] if wanted else _FORMATS)]
    home = Path() if paths[1:] else paths[0]
    target = destination(home, arguments.out, "report", suffixes, arguments.force)

    from runner.analysis.findings import gather
    from runner.analysis.writing import print_comparisons, write_report

    notices = Notices()
    findings = gather(paths, notices, _options(arguments))
    print_comparisons(findings)
    write_report(findings, target, notices)
    return 0


def _parser() -> Parser:
    parser = Parser("report", __doc__)
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a run, an experiment, a sweep, or a folder of them",
    )
    add("-o", "--out", metavar="FILE", help="PATH/report.html; with several paths, ./report.html")
    add("--format", help="html, pdf, tex, csv or json (by the file's suffix, or else html)")
    add("--force", action="store_true", help="replace the file")
    add("--metric", metavar="NAME", help="the score: any logged metric (eval_return)")
    add("--better", metavar="higher|lower", help="which scores are better (higher)")
    add("--baseline", metavar="ARM", help="the arm that the others are tested against (the first)")
    add(
        "--threshold",
        action="append",
        metavar="[ENV=]SCORE",
        help="report the steps and seconds to this score (env.solved_at)",
    )
    add(
        "--normalise",
        action="append",
        metavar="ENV=POOR,GOOD",
        help="the scores that become 0 and 1 (the worst and the best that were seen)",
    )
    add("--width", metavar="INCHES", help="of the PDF's figures (3.25)")
    return parser


def _options(arguments: Namespace) -> dict[str, Any]:
    """Returns the options that were given, in the form of an experiment's `report:` keys."""
    options = {name: getattr(arguments, name) for name in ("metric", "better", "baseline", "width")}
    if words := arguments.threshold:
        for_all = len(words) == 1 and "=" not in words[0]
        options["threshold"] = words[0] if for_all else _by_env("--threshold", "SCORE", words)
    if words := arguments.normalise:
        pairs = _by_env("--normalise", "POOR,GOOD", words)
        options["normalise"] = {env: pair.strip("[]").split(",") for env, pair in pairs.items()}
    return {name: value for name, value in options.items() if value is not None}


def _by_env(option: str, form: str, words: Sequence[str]) -> dict[str, str]:
    values = {}
    for word in words:
        env, _, value = word.rpartition("=")
        if not env or env in values or value.count(",") != form.count(","):
            raise InputError(f"{option} takes ENV={form}, once for each env, not '{word}'.")
        values[env] = value
    return values
