"""Prints a bench result as tables. Each key of a result has a function of the same name."""

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from runner.bench.measure import Row
from runner.bench.tables import peers, subcommands, suite


def show(result: Row) -> None:
    console = Console(highlight=False, markup=False, width=max(Console().width, 140))
    machine = result["machine"]
    console.print(f"{machine['cpu']}, {machine['instruction_set']}, torch {machine['torch']}")
    for make in (*suite.TABLES, *peers.TABLES, *subcommands.TABLES):
        part = result.get(make.__name__.lstrip("_"))
        for table in make(part) if part else ():
            if not (rows := list(table.rows)):
                continue
            headings = dict.fromkeys(name for row in rows for name in row if row[name] != "")
            grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
            for heading in headings:
                grid.add_column(heading, justify="right")
            for row in rows:
                grid.add_row(*(str(row.get(heading, "")) for heading in headings))
            console.print(Text(f"\n{table.title}", "bold"), grid)
            if table.footer:
                console.print(table.footer)
