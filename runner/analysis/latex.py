"""Writes a comparison's tables for LaTeX. They need only the package booktabs."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from runner.analysis import tables
from runner.analysis.comparison import Comparison
from runner.analysis.tables import Cell, Table

_ARMS_PER_TABLE = 3  # more would not fit the text width of a one-column paper
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        (
            *("alpha", "beta", "gamma", "delta", "varepsilon", "zeta", "eta", "theta", "iota"),
            *("kappa", "lambda", "mu", "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi"),
            *("chi", "psi", "omega", "Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma"),
            *("Phi", "Psi", "Omega"),
        ),
        strict=True,
    )
)
_ESCAPES = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    **{letter: f"$\\{name}$" for letter, name in _GREEK.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "\N{MINUS SIGN}": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}


def escaped(text: str) -> str:
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    text = "".join(_ESCAPES.get(c, c) for c in unicodedata.normalize("NFC", text))
    return re.sub(r"([-',])(?=\1)", r"\1{}", text)  # two in a row would form a ligature


def as_latex(comparisons: Sequence[Comparison], notice: Callable[[str], None]) -> str:
    parts = [r"% Needs \usepackage{booktabs}."]
    for number, comparison in enumerate(comparisons, 1):
        stem = re.sub(r"[^A-Za-z0-9]+", "-", comparison.name).strip("-") or "runs"
        stem += f"-{number}" * (len(comparisons) > 1)
        for table in tables.tables(comparison):
            for start in range(0, len(comparison.arms), _ARMS_PER_TABLE):
                label = f"tab:{stem}-{table.name}"
                if start:
                    label += f"-{start // _ARMS_PER_TABLE + 1}"
                parts.append(_table(comparison, table, start, label))
    if foreign := sorted({c for c in "".join(parts) if c > "\u017f" and c not in "\u2013\u2014"}):
        notice(
            f"pdfLaTeX may lack {' '.join(foreign[:10])}: use LuaLaTeX, with a font that has them"
        )
    return "\n\n".join([*parts, *filter(None, map(_comments, comparisons))]) + "\n"


def _table(comparison: Comparison, table: Table, start: int, label: str) -> str:
    shown = slice(start, start + _ARMS_PER_TABLE)
    arms = comparison.arms[shown]
    caption = " ".join([table.caption, *tables.caveats(comparison)])
    if start:
        caption = f"{table.title}, continued."
    lines = [
        r"\begin{table*}[tp]",
        r"\centering\small",
        rf"\caption{{{_minus(escaped(caption))}}}",
        rf"\label{{{label}}}\par",
        r"\smallskip",
        rf"\begin{{tabular}}{{@{{}}l{'c' * len(arms)}@{{}}}}",
        r"\toprule",
        _row("", [_wrapped(arm, 18, "b", r"\centering") for arm in arms]),
    ]
    for block in table.blocks:
        lines.append(r"\midrule")
        for heading, cells in block:
            name = _wrapped(heading, 24, "t", r"\raggedright")
            name = name.replace(" reached -", " reached $-$")
            lines.append(_row(name, [_cell(cell) for cell in cells[shown]]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table*}"])


def _row(heading: str, cells: Sequence[str]) -> str:
    # Without the braces, a leading [ or * would belong to the command before it.
    return " & ".join([f"{{{heading}}}", *cells]) + r" \\"


def _wrapped(label: str, longest: int, anchor: str, alignment: str) -> str:
    if len(label) <= longest:
        return escaped(label)
    breakable = re.sub(r"(\\_|[=/]|\.(?=[A-Za-z]))", r"\1\\allowbreak{}", escaped(label))
    return rf"\parbox[{anchor}]{{{longest // 2}em}}{{{alignment} {breakable}\strut}}"


def _cell(cell: Cell) -> str:
    interval = rf" {{\scriptsize {_minus(cell.interval)}}}" if cell.interval else ""
    return _minus(escaped(cell.text)) + interval


def _minus(text: str) -> str:
    return re.sub(r"(?<![^\s\[])-(?=\d)", "$-$", text)


def _comments(comparison: Comparison) -> str:
    lines = tables.verdicts(comparison)
    if rows := tables.settings_rows(comparison):
        lines.append(f"The settings that differ, for {' | '.join(comparison.arms)}:")
        lines += [f"  {key}: {' | '.join(map(str, cells))}" for key, cells in rows]
    # A line break would end the comment.
    return "\n".join("% " + "".join(c if c.isprintable() else " " for c in one) for one in lines)
