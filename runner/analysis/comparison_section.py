"""The part of the HTML page that shows a comparison: the same figures and tables as for a paper."""

from collections.abc import Sequence

from runner.analysis import plots, tables
from runner.analysis.comparison import Comparison
from runner.analysis.figures import figures, paper_style
from runner.analysis.markup import Html, figure, joined, table, tag
from runner.analysis.tables import Cell
from runner.notices import ignore_note

_WIDTH = 4.6  # inches; the page shows two figures side by side, enlarged
_MOST_COLUMNS = 5  # with more arms, each gets a row
_MOST_VERDICTS = 10  # with more, the table has them


def comparison_section(comparison: Comparison) -> Html:
    name, arms = tables.title(comparison), comparison.arms
    lead = tables.tally((run.outcome for run in comparison.runs()), "run")
    verdicts = tables.verdicts(comparison) if len(arms) <= _MOST_VERDICTS else []
    parts = [
        tag("h2", f"Comparison: {name}"),
        tag("p", f"{lead} {tables.left_out_of_plots(comparison)}".strip(), kind="aside"),
        *(tag("p", sentence, kind="verdict") for sentence in verdicts),
        *(tag("p", sentence, kind="note") for sentence in tables.caveats(comparison)),
    ]
    with paper_style(ignore_note):  # the browser has its own fonts
        drawn = [figure(title, plots.svg(each)) for title, each in figures(comparison, _WIDTH)]
    steps, aggregates, profiles, seconds = drawn
    parts.append(tag("div", aggregates, profiles, steps, seconds, kind="grid wide"))
    for each in tables.tables(comparison):
        caption = tag("p", each.caption, kind="aside")
        parts += [tag("h3", each.title), caption, _by_arm(arms, each.rows)]
    if len(arms) > 1:
        parts += [tag("h3", "Settings in which the arms differ"), _settings(comparison)]
    return tag("section", *parts)


def _settings(comparison: Comparison) -> Html:
    if not (rows := tables.settings_rows(comparison)):
        return tag("p", "The saved configs do not differ.", kind="aside")
    lead = "These come from the saved configs, so they include the values that recipes set."
    return joined([tag("p", lead, kind="aside"), _by_arm(comparison.arms, rows)])


def _by_arm(arms: Sequence[str], rows: Sequence[tuple[str, list[Cell]]]) -> Html:
    grid = [["", *arms], *([heading, *map(str, cells)] for heading, cells in rows)]
    if len(arms) > _MOST_COLUMNS:
        grid = [list(column) for column in zip(*grid, strict=True)]
    return table(grid[0], grid[1:])
