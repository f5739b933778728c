"""Draws curve.png with Pillow, because importing matplotlib takes longer than a short run."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from runner.logging.console import short
from runner.logging.sink import Summary
from runner.notices import ignore_note
from runner.storage.reading import is_number, read_records
from runner.storage.run_folder import CURVE, atomic_file

Point = tuple[float, float]
Coverage = NDArray[np.uint8]  # how much of each pixel a shape covers, from 0 to 255

# The first three that a run has logged are drawn.
_SMALL_CHARTS = ("entropy", "kl", "explained_variance", "q_value", "loss", "gradient_norm")
_SCALE = 2  # supersampling, for smooth lines
_INK, _FAINT, _GRID = "#222222", "#666666", "#e6e6e6"
_BLUE, _ORANGE, _GREEN = "#1f77b4", "#ff7f0e", "#2ca02c"
_COLOURS, _SHADES = (_INK, _FAINT, _GRID, _BLUE, _ORANGE, _GREEN), 32


@dataclass(frozen=True)
class Series:
    points: Sequence[Point]
    colour: str
    dot: float = 0  # the radius of each point, in pixels
    label: str = ""


def draw_curve(folder: Path, title: str, summary: Summary, metric: str = "return") -> None:
    """`metric` names the run's score, which gets a small chart unless it is the return."""
    records = read_records(folder, ignore_note)

    def points(name: str) -> list[Point]:
        return [(record["step"], record[name]) for record in records if name in record]

    def curve(name: str, label: str = "") -> Series:
        return Series(found := points(name), _BLUE, 3 * (len(found) < 10), label)

    figure, steps, score = Figure(1000, 500), summary["steps"], summary["eval_return"]
    title += f": {steps:,} steps in {summary['train_seconds']:.3g} s"
    figure.text((500, 14), title, "ma", 17)
    own = [f"episode_{metric}"] * (metric != "return")
    own += [key for key in (records or [{}])[-1] if key.startswith("curriculum_")][:1]
    small = [name for name in (*own, *_SMALL_CHARTS) if points(name)][:3]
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


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(_SCALE * size)


@lru_cache(maxsize=512)  # the jobs of a multirun share most of their labels
def _rendered_text(text: str, anchor: str, size: int) -> tuple[Coverage, Point, float]:
    """Returns a text's pixels, their offset from its anchor, and its width."""
    font = _font(size)
    box = [_SCALE * (int(edge) // _SCALE) for edge in font.getbbox(text, anchor=anchor)]
    mask = Image.new("L", (box[2] - box[0] + _SCALE, box[3] - box[1] + _SCALE))
    ImageDraw.Draw(mask).text((-box[0], -box[1]), text, 255, font, anchor)
    offset = box[0] / _SCALE, box[1] / _SCALE
    return np.asarray(mask.reduce(_SCALE)), offset, font.getlength(text) / _SCALE


@cache
def _palette() -> bytes:
    """Each colour has `_SHADES` entries, from white to itself."""
    colours = np.array([ImageColor.getrgb(colour) for colour in _COLOURS])
    shades = 255 + (colours[:, None] - 255) * np.linspace(0, 1, _SHADES)[:, None]
    return bytes(shades.round().astype(np.uint8).tobytes())


class Figure:
    """Positions are in pixels, from the top left.

    Pixels are indices into a palette. Drawing and compressing RGB takes as long as a short run.
    """

    def __init__(self, width: int, height: int) -> None:
        self._pixels = np.zeros((height, width), np.uint8)

    def save(self, path: Path) -> None:
        image = Image.fromarray(self._pixels)
        image.putpalette(_palette())
        with atomic_file(path) as file:
            image.save(file, "PNG", compress_type=zlib.Z_RLE)

    def text(self, at: Point, text: str, anchor: str, size: int = 12, colour: str = _INK) -> float:
        """Returns the text's width."""
        coverage, offset, width = _rendered_text(" ".join(text.split()), anchor, size)
        self._paint(coverage, round(at[0] + offset[0]), round(at[1] + offset[1]), colour)
        return width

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
            self._rule(place(x, high), place(x, low), _GRID)
            self.text((place(x, low)[0], bottom + 4), short(x) if x else "0", "ma", colour=_FAINT)
        for y in ticks(low, high, min(9, (bottom - top) // 18)):
            self._rule(place(0, y), place(max_x, y), _GRID)
            self.text((left - 5, place(0, y)[1]), f"{y:.6g}", "rm", colour=_FAINT)
        self._rule((left, top), (left, bottom), _FAINT)
        self._rule((left, bottom), (right, bottom), _FAINT)
        self.text((left, top - 6), title, "ls", 14)

        legend_x = float(right)
        for each in series:
            self._line([place(*point) for point in each.points], each.colour, each.dot)
        for each in reversed([each for each in series if each.label]):
            legend_x -= self.text((legend_x, top - 6), each.label, "rs") + 8
            self._line([(legend_x, top - 10)], each.colour, 4)
            legend_x -= 18

    def _rule(self, start: Point, end: Point, colour: str) -> None:
        """Draws a line to the right or downwards."""
        left, top, right, bottom = map(round, (*start, *end))
        self._pixels[top : bottom + 1, left : right + 1] = _first_shade(colour) + _SHADES - 1

    def _line(self, points: Sequence[Point], colour: str, dot: float) -> None:
        corners = np.array(points)
        origin = np.floor(corners.min(0) - dot - 2)
        width, height = (_SCALE * np.ceil(corners.max(0) + dot + 2 - origin)).astype(int).tolist()
        draw = ImageDraw.Draw(mask := Image.new("L", (width, height)))
        scaled = [(x, y) for x, y in (_SCALE * (corners - origin)).tolist()]
        draw.line(scaled, 255, 2 * _SCALE)
        radius = _SCALE * dot
        for x, y in scaled if dot else ():
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), 255)
        self._paint(np.asarray(mask.reduce(_SCALE)), int(origin[0]), int(origin[1]), colour)

    def _paint(self, coverage: Coverage, left: int, top: int, colour: str) -> None:
        coverage = coverage[max(0, -top) :, max(0, -left) :]
        region = self._pixels[max(0, top) :, max(0, left) :][: len(coverage), : coverage.shape[1]]
        shades = coverage[: len(region), : region.shape[1]] // (256 // _SHADES)
        np.copyto(region, shades + _first_shade(colour), where=shades > 0)


def _first_shade(colour: str) -> int:
    return _SHADES * _COLOURS.index(colour)
