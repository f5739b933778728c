"""A table, and how its figures are written."""

from collections.abc import Iterable
from dataclasses import dataclass

from runner.bench.measure import Row


@dataclass(frozen=True)
class Table:
    title: str
    rows: Iterable[Row]  # of cells, by their column's heading
    last_words: str = ""


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x" if ratio < 100 else f"{ratio:,.0f}x"


def megabytes(count: float) -> str:
    return f"{count / 1e6:.1f}"
