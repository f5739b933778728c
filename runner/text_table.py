"""Lays out rows as a plain-text table."""

from collections.abc import Container, Mapping, Sequence


def text_table(rows: Sequence[Mapping[str, object]], left: Container[str] = ()) -> str:
    """Each row maps headings to cells. The columns in `left` are aligned left, the others right."""
    columns = []
    for heading in dict.fromkeys(heading for row in rows for heading in row):
        cells = [heading, *(str(row.get(heading, "")) for row in rows)]
        align, width = str.ljust if heading in left else str.rjust, max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
