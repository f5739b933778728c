"""A bench result as tables. Each part of it has a function of the same name that makes them."""

from collections.abc import Callable, Iterator

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from runner.bench.measure import Row
from runner.bench.tables import peers, subcommands, suite
from runner.bench.tables.cells import Table

# By the result's key, in the order in which they are shown.
_TABLES: dict[str, Callable[..., Iterator[Table]]] = {
    make.__name__.lstrip("_"): make for make in (*suite.TABLES, *peers.TABLES, *subcommands.TABLES)
}


def show(result: Row) -> None:
    console = Console(highlight=False, markup=False, width=max(Console().width, 140))
    machine = result["machine"]
    console.print(f"{machine['cpu']}, {machine['instruction_set']}, torch {machine['torch']}")
    for table in (t for key, make in _TABLES.items() if result.get(key) for t in make(result[key])):
        if not (rows := list(table.rows)):
            continue
        headings = dict.fromkeys(name for row in rows for name in row if row[name] != "")
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for heading in headings:
            grid.add_column(heading, justify="right")
        for row in rows:
            grid.add_row(*(str(row.get(heading, "")) for heading in headings))
        console.print(Text(f"\n{table.title}", "bold"), grid)
        if table.last_words:
            console.print(table.last_words)
