"""The `Table` type, and formats for its cells."""

from collections.abc import Iterable
from dataclasses import dataclass

from runner.bench.measure import Row


@dataclass(frozen=True)
class Table:
    title: str
    rows: Iterable[Row]  # each maps a column's heading to its cell
    footer: str = ""


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x" if ratio < 100 else f"{ratio:,.0f}x"


def megabytes(count: float) -> str:
    return f"{count / 1e6:.1f}"
