"""Builds HTML. Every string is escaped unless it is an `Html`."""

from collections.abc import Iterable, Sequence
from html import escape

from runner.analysis.runs import text
from runner.storage.reading import is_number

_LONGEST_CELL = 300  # characters; the CSV and the JSON have the rest


class Html(str):
    """Markup, which is not escaped again."""


def tag(name: str, /, *content: str, **attributes: str) -> Html:
    """An attribute's name has `_` for `-`, and `kind` stands for `class`."""
    fields = "".join(
        f' {"class" if key == "kind" else key.replace("_", "-")}="{escape(value)}"'
        for key, value in attributes.items()
        if value
    )
    return Html(f"<{name}{fields}>{joined(content)}</{name}>")


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(part) for part in parts))


def figure(title: str, svg: str) -> Html:
    return tag(
        "figure", tag("figcaption", title), tag("div", Html(svg), role="img", aria_label=title)
    )


def table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> Html:
    """Builds a sortable table, without the columns that are empty."""
    filled = [i for i in range(len(columns)) if any(row[i] is not None for row in rows)]
    worded = {i for i in filled if any(isinstance(row[i], str | list | bool) for row in rows)}
    kinds = {i: "words" if i in worded else "" for i in filled}
    breakable = [Html(escape(name).replace(".", ".<wbr>")) for name in columns]
    names = [tag("th", tag("button", breakable[i]), kind=kinds[i]) for i in filled]
    body = [tag("tr", *(_cell(row[i], kinds[i]) for i in filled)) for row in rows]
    whole = tag("table", tag("thead", tag("tr", *names)), tag("tbody", *body))
    return tag("div", whole, kind="scroll", tabindex="0")


def _cell(value: object, kind: str) -> Html:
    if value is None:
        return tag("td")
    shown = f"{value:,}" if type(value) is int and abs(value) >= 10_000 else text(value)
    if is_number(value):
        exact = f"{value:.10g}"
        return tag("td", shown, kind=kind, data_value=exact * (exact != shown))
    shown = shown[:_LONGEST_CELL] + "…" * (len(shown) > _LONGEST_CELL)
    return tag("td", shown, kind=f"{kind} long" if len(shown) > 40 else kind)
