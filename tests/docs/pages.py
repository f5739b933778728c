"""Splits the manual's pages into prose and code blocks."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"^(?:<!-- not run: (?P<reason>[^\n]+) -->\n)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    code: str
    skip_reason: str | None

    @property
    def file(self):
        named = re.match(r"(?:#|//) ([\w/]+\.(?:py|yaml|c|hpp))\b", self.code)
        return named and Path(named[1])


def blocks(text):
    return [
        Block(
            text.count("\n", 0, match.start("code")),
            match["language"],
            re.sub(f"(?m)^{match['indent']}", "", match["code"]),
            match["reason"],
        )
        for match in _BLOCK.finditer(text)
    ]


def prose(text):
    return _BLOCK.sub("", text)


def spans(text):
    """Returns the inline code outside the code blocks."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(text))]


def anchors(text):
    """Returns the anchors that GitHub makes from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(text))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
