"""Draws plots with matplotlib as compact SVG. Titles and legends are HTML, so that they wrap."""

import io
import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator

from runner.analysis.curves import Curve
from runner.analysis.runs import text
from runner.analysis.sweeps import Axis

# Okabe and Ito's colour-blind palette, with brown in place of yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c510a", "#222222")
X_LABELS = {"step": "env steps", "seconds": "seconds of training"}
_GREY = "#8a94a0"
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "runner"}
_LONGEST_TICK = 14  # characters

Points = Sequence[tuple[float, float]]


def lines(drawn: Sequence[tuple[Curve, str, str]], x_label: str) -> str:
    """Each curve comes with its colour and its line style."""
    axes = _axes(x_label)
    alpha = 0.16 if len(drawn) <= 4 else 0.08  # many overlapping bands would hide the lines
    for curve, colour, style in reversed(drawn):  # so that the first lies on top
        if curve.band is not None:
            axes.fill_between(curve.x, *curve.band, color=colour, alpha=alpha, linewidth=0)
        marker = "o" if len(curve.x) < 5 else ""
        axes.plot(curve.x, curve.y, style, color=colour, lw=1.5, marker=marker, markersize=3)
    axes.set_xlim(left=0)
    return _svg(axes)


def staircase(
    points: Points, steps: Points, x_label: str, counted: bool = False, colours: Sequence[str] = ()
) -> str:
    """Plots `points` and a step line through `steps`. The first points get the `colours`."""
    axes = _axes(x_label)
    _dots(axes, points[len(colours) :], [] if colours else steps)
    for point, colour in zip(points, colours, strict=False):
        axes.plot(*point, "o", color=colour, markersize=6, zorder=3)
    x, y = zip(*steps, strict=True)
    across = [place for place, _ in points]
    colour = _GREY if colours else COLOURS[0]
    axes.step([*x, max(across)], [*y, y[-1]], where="post", color=colour, lw=1.2)
    if counted:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    elif min(across) > 0 and max(across) > 30 * min(across):
        _logarithmic(axes, across)
    return _svg(axes)


def parameter(axis: Axis, points: Sequence[tuple[Any, float]], marked: int) -> str:
    """Plots results against a parameter on its search scale. The first `marked` stand out."""
    axes, values = _axes(""), [value for value, _ in points]
    if axis.choices is not None:
        spread = np.random.default_rng(0).uniform(-0.18, 0.18, len(points))
        values = [axis.choices.index(v) + s for v, s in zip(values, spread, strict=True)]
        names = [text(choice)[:_LONGEST_TICK] for choice in axis.choices]
        slant = 20 * (sum(map(len, names)) > 40)
        axes.set_xticks(range(len(names)), names, parse_math=False, rotation=slant)
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif axis.distribution == "logit":
        marks = [0.001, 0.01, 0.1, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.997, 0.999, 0.9999]
        marks = [mark for mark in marks if min(values) <= mark <= max(values)]
        marks = marks[:: 1 + len(marks) // 7] if marks[1:] else [min(values), max(values)]
        axes.set_xticks([axis.position(mark) or 0 for mark in marks], map(text, marks))
        values = [axis.position(value) for value in values]
    elif axis.distribution in ("log", "power_of_two"):
        _logarithmic(axes, values, 2 if axis.distribution == "power_of_two" else 10)
    elif axis.distribution == "integer":
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    placed = [(value, result) for value, (_, result) in zip(values, points, strict=True)]
    _dots(axes, placed[marked:], placed[:marked])
    return _svg(axes)


def tick(value: float, _: object = None) -> str:
    shown = EngFormatter(sep="")(value) if abs(value) >= 1e3 else f"{value:.5g}"
    return shown.replace("-", "\N{MINUS SIGN}")


def _logarithmic(axes: Axes, values: Sequence[float], base: int = 10) -> None:
    axes.set_xscale("log", base=base)
    span = max(values) / min(values)
    if base == 10 and span < 10:  # the range holds too few powers of ten
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        between = (1, 3) if base == 10 and span < 300 else (1,)
        axes.xaxis.set_major_locator(LogLocator(base, between, numticks=7))
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(tick if base == 10 else "{x:g}")


def _dots(axes: Axes, plain: Points, marked: Points) -> None:
    size, faint = (5, 0.8) if len(plain) < 100 else (3.5, 0.55)
    for points, colour, alpha, more in ((plain, _GREY, faint, 0), (marked, COLOURS[0], 1, 1)):
        if points:
            x, y = zip(*points, strict=True)
            axes.plot(x, y, "o", color=colour, alpha=alpha, markersize=size + more, mew=0)


def _axes(x_label: str) -> Axes:
    # Not pyplot, which would choose a backend for the whole process.
    axes = Figure(figsize=(4.4, 2.7)).add_axes((0.14, 0.17, 0.82, 0.8))
    axes.set_xlabel(x_label, fontsize=10, color="#555555")
    axes.tick_params(labelsize=10, length=0, colors="#555555")
    axes.grid(color="#e6e9ed")
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(tick)
    return axes


def _svg(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    return svg(axes.figure)


def svg(figure: Figure) -> str:
    drawn = io.StringIO()
    with matplotlib.rc_context(_STYLE):
        figure.savefig(drawn, format="svg", transparent=True)
    # A choice's name may hold characters that XML forbids.
    root = ElementTree.fromstring(re.sub("[\0-\b\v\f\x0e-\x1f]", "?", drawn.getvalue()))
    root.remove(root[0])  # the metadata, with its date and its links
    root.attrib = {"viewBox": root.attrib["viewBox"]}
    for element in root.iter():
        _shrink(element)
    return ElementTree.tostring(root, encoding="unicode")


def _shrink(element: ElementTree.Element) -> None:
    """Cuts the SVG to a third of its size, which matters for a sweep of 500 trials."""
    element.tag, element.tail = element.tag.rpartition("}")[2], None
    element.text = (element.text or "").strip()
    element.attrib = fields = {name.rpartition("}")[2]: v for name, v in element.attrib.items()}
    if element.tag == "g":
        fields.pop("id", None)
        if len(styles := {inner.get("style") for inner in element}) == 1 and len(element) > 1:
            fields["style"] = styles.pop() or ""
            for inner in element:
                inner.attrib.pop("style", None)
    if element.tag == "text":  # inherit the page's font
        fields["style"] = re.sub(r"font-family:[^;]*;?", "", fields.get("style", ""))
    for name in fields.keys() & {"d", "x", "y"}:
        fields[name] = re.sub(r"(\.\d)\d+", r"\1", " ".join(fields[name].split()))
