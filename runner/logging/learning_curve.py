"""Draws curve.png with Pillow, because importing matplotlib takes longer than a short run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from runner.logging.console import short
from runner.logging.sink import Summary
from runner.notices import ignore_note
from runner.storage.reading import is_number, read_records
from runner.storage.run_folder import CURVE, atomic_file

Point = tuple[float, float]

# The first three that a run has logged are drawn.
_SMALL_CHARTS = ("entropy", "kl", "explained_variance", "q_value", "loss", "gradient_norm")
_SCALE = 2  # supersampling, for smooth lines
_INK, _FAINT, _GRID = "#222222", "#666666", "#e6e6e6"
_BLUE, _ORANGE, _GREEN = "#1f77b4", "#ff7f0e", "#2ca02c"


@dataclass(frozen=True)
class Series:
    points: Sequence[Point]
    colour: str
    dot: float = 0  # the radius of each point, in pixels
    label: str = ""


def draw_curve(folder: Path, title: str, summary: Summary) -> None:
    records = read_records(folder, ignore_note)

    def points(name: str) -> list[Point]:
        return [(record["step"], record[name]) for record in records if name in record]

    def curve(name: str, label: str = "") -> Series:
        return Series(found := points(name), _BLUE, 3 * (len(found) < 10), label)

    figure, steps, score = Figure(1000, 500), summary["steps"], summary["eval_return"]
    title += f": {steps:,} steps in {summary['train_seconds']:.3g} s"
    figure.text((500, 14), title, "ma", 17)
    small = [name for name in _SMALL_CHARTS if points(name)][:3]
    for row, name in enumerate(small):
        box = (740, 70 + 142 * row, 980, 166 + 142 * row)
        figure.chart(box, name.replace("_", " "), [curve(name)], 1.03 * steps)

    returns = [
        curve("episode_return", "training episodes, as they end"),
        Series(points("eval_return"), _GREEN, 3, "evaluation"),
    ]
    if is_number(score):
        returns.append(Series([(steps, score)], _ORANGE, 6, f"final evaluation: {score:.5g}"))
    right = 660 if small else 980
    if returns := [series for series in returns if series.points]:
        figure.chart((70, 70, right, 450), "episode return", returns, 1.03 * steps)
        figure.text(((70 + right) / 2, 474), "env steps", "ma", 14)
    else:
        figure.text(((70 + right) / 2, 260), "no episode has ended", "mm", 14)
    figure.save(folder / CURVE)


def ticks(low: float, high: float, most: int) -> list[float]:
    """Returns at most `most` evenly spaced round numbers from `low` to `high`."""
    power = 10 ** math.floor(math.log10((high - low) / most))
    step = next(n * power for n in (1, 2, 5, 10, 20) if (high - low) / (n * power) < most)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _span(values: Sequence[float]) -> Point:
    low, high = min(values), max(values)
    size = max(abs(low), abs(high))
    # Six digits must tell the ticks apart.
    margin = 0.06 * (high - low) if high - low > 1e-4 * size else 0.05 * size or 1
    return low - margin, high + margin


class Figure:
    """Positions are in pixels, from the top left."""

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGB", (_SCALE * width, _SCALE * height), "white")
        self._draw = ImageDraw.Draw(self._image)
        self._fonts = {size: ImageFont.load_default(_SCALE * size) for size in (12, 14, 17)}

    def save(self, path: Path) -> None:
        with atomic_file(path) as file:
            self._image.reduce(_SCALE).save(file, "PNG", compress_level=3)

    def text(self, at: Point, text: str, anchor: str, size: int = 12, colour: str = _INK) -> float:
        """Returns the text's width."""
        font, text = self._fonts[size], " ".join(text.split())
        self._draw.text((_SCALE * at[0], _SCALE * at[1]), text, colour, font, anchor)
        return font.getlength(text) / _SCALE

    def chart(
        self, box: tuple[int, int, int, int], title: str, series: Sequence[Series], max_x: float
    ) -> None:
        """`box` is left, top, right and bottom. At least one series must have a point."""
        left, top, right, bottom = box
        low, high = _span([y for each in series for _, y in each.points])

        def place(x: float, y: float) -> Point:
            down = (high - y) / (high - low)
            return left + (right - left) * x / max_x, top + (bottom - top) * down

        for x in ticks(0, max_x, (right - left) // 60):
            self._line([place(x, low), place(x, high)], _GRID)
            self.text((place(x, low)[0], bottom + 4), short(x) if x else "0", "ma", colour=_FAINT)
        for y in ticks(low, high, min(9, (bottom - top) // 18)):
            self._line([place(0, y), place(max_x, y)], _GRID)
            self.text((left - 5, place(0, y)[1]), f"{y:.6g}", "rm", colour=_FAINT)
        self._line([(left, top), (left, bottom), (right, bottom)], _FAINT)
        self.text((left, top - 6), title, "ls", 14)

        legend_x = float(right)
        for each in series:
            points = [place(*point) for point in each.points]
            self._line(points, each.colour, 2)
            for point in points if each.dot else ():
                self._dot(point, each.dot, each.colour)
        for each in reversed([each for each in series if each.label]):
            legend_x -= self.text((legend_x, top - 6), each.label, "rs") + 8
            self._dot((legend_x, top - 10), 4, each.colour)
            legend_x -= 18

    def _line(self, points: Sequence[Point], colour: str, width: int = 1) -> None:
        scaled = [(_SCALE * x, _SCALE * y) for x, y in points]
        self._draw.line(scaled, colour, _SCALE * width, "curve")

    def _dot(self, at: Point, radius: float, colour: str) -> None:
        corners = [_SCALE * (value + side * radius) for side in (-1, 1) for value in at]
        self._draw.ellipse(corners, colour)
