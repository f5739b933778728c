"""Line charts, drawn with Pillow: importing matplotlib would take longer than most runs train."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from runner.logging.console import short

Point = tuple[float, float]

_FINE = 2  # drawn this much larger and then reduced, for smooth lines
_INK, _FAINT, _GRID = "#222222", "#666666", "#e6e6e6"


@dataclass(frozen=True)
class Series:
    points: Sequence[Point]
    colour: str
    dot: float = 0  # the radius of each point, in pixels
    label: str = ""


def ticks(low: float, high: float, most: int) -> list[float]:
    """At most `most` round numbers from `low` to `high`, evenly spaced."""
    power = 10 ** math.floor(math.log10((high - low) / most))
    step = next(n * power for n in (1, 2, 5, 10, 20) if (high - low) / (n * power) < most)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _span(values: Sequence[float]) -> Point:
    low, high = min(values), max(values)
    size = max(abs(low), abs(high))
    # Six digits must tell the ticks apart.
    margin = 0.06 * (high - low) if high - low > 1e-4 * size else 0.05 * size or 1
    return low - margin, high + margin


class Sheet:
    """Positions are in pixels, from the top left."""

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGB", (_FINE * width, _FINE * height), "white")
        self._draw = ImageDraw.Draw(self._image)
        self._fonts = {size: ImageFont.load_default(_FINE * size) for size in (12, 14, 17)}

    def save(self, path: Path) -> None:
        self._image.reduce(_FINE).save(path, compress_level=3)

    def text(self, at: Point, text: str, anchor: str, size: int = 12, colour: str = _INK) -> float:
        """`anchor` is as Pillow has it. Returns the text's width."""
        font, text = self._fonts[size], " ".join(text.split())
        self._draw.text((_FINE * at[0], _FINE * at[1]), text, colour, font, anchor)
        return font.getlength(text) / _FINE

    def chart(
        self, box: tuple[int, int, int, int], title: str, series: Sequence[Series], most_x: float
    ) -> None:
        """`box` is left, top, right and bottom. The series must have a point among them."""
        left, top, right, bottom = box
        low, high = _span([y for each in series for _, y in each.points])

        def place(x: float, y: float) -> Point:
            return left + (right - left) * x / most_x, top + (bottom - top) * (high - y) / (
                high - low
            )

        for x in ticks(0, most_x, (right - left) // 60):
            self._line([place(x, low), place(x, high)], _GRID)
            self.text((place(x, low)[0], bottom + 4), short(x) if x else "0", "ma", colour=_FAINT)
        for y in ticks(low, high, min(9, (bottom - top) // 18)):
            self._line([place(0, y), place(most_x, y)], _GRID)
            self.text((left - 5, place(0, y)[1]), f"{y:.6g}", "rm", colour=_FAINT)
        self._line([(left, top), (left, bottom), (right, bottom)], _FAINT)
        self.text((left, top - 6), title, "ls", 14)

        key = float(right)
        for each in series:
            points = [place(*point) for point in each.points]
            self._line(points, each.colour, 2)
            for point in points if each.dot else ():
                self._dot(point, each.dot, each.colour)
        for each in reversed([each for each in series if each.label]):
            key -= self.text((key, top - 6), each.label, "rs") + 8
            self._dot((key, top - 10), 4, each.colour)
            key -= 18

    def _line(self, points: Sequence[Point], colour: str, width: int = 1) -> None:
        fine = [(_FINE * x, _FINE * y) for x, y in points]
        self._draw.line(fine, colour, _FINE * width, "curve")

    def _dot(self, at: Point, radius: float, colour: str) -> None:
        corners = [_FINE * (value + side * radius) for side in (-1, 1) for value in at]
        self._draw.ellipse(corners, colour)
