"""Draws a comparison at the width of a paper's column, for the PDF and for the page."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from runner.analysis import statistics, tables
from runner.analysis.comparison import Comparison, EnvResults, counted_runs
from runner.analysis.curves import Curve, aggregated, line
from runner.analysis.plots import COLOURS, X_LABELS, tick
from runner.analysis.statistics import Array, Estimate

# Each arm has a dash pattern too, for print in grey.
_DASHES: tuple[Any, ...] = (
    *("-", (0, (4, 1.2)), (0, (1, 1)), (0, (5, 1, 1, 1))),
    *((0, (2, 1)), (0, (8, 1.5)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2))),
)
_STYLE: dict[str, Any] = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "axes.linewidth": 0.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e9ed",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    **{
        f"{axis}tick.major.{k}": v
        for axis in "xy"
        for k, v in [("size", 2), ("width", 0.5), ("pad", 2)]
    },
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,  # a label such as $x$ stays text
}
_LETTERS_PER_INCH = 16


@contextmanager
def paper_style(notice: Callable[[str], None]) -> Iterator[None]:
    """Sets aside the user's matplotlibrc, which might send labels through LaTeX."""
    with (
        matplotlib.style.context(["default", _STYLE]),
        warnings.catch_warnings(record=True) as seen,
    ):
        warnings.simplefilter("always")
        yield
    for warning in seen:
        lacks = "missing from" in str(warning.message)
        notice("the PDF's font lacks some letters of a label" if lacks else str(warning.message))


def as_pdf(comparisons: Sequence[Comparison], notice: Callable[[str], None]) -> bytes:
    """Each figure is a page of its own size."""
    from matplotlib.backends.backend_pdf import PdfPages

    content = io.BytesIO()
    with paper_style(notice), PdfPages(content, metadata={"CreationDate": None}) as pdf:
        for comparison in comparisons:
            if left_out := tables.left_out_of_plots(comparison):
                notice(left_out)
            for _, figure in figures(comparison, comparison.settings.width):
                pdf.savefig(figure)
    return content.getvalue()


def figures(comparison: Comparison, width: float) -> list[tuple[str, Figure]]:
    """Returns each figure with its title. Call it within `paper_style`."""
    return [
        ("Learning curves, by steps", _learning_curves(comparison, "step", width)),
        ("Aggregates, with 95% intervals", _aggregates(comparison, width)),
        ("Performance profiles", _profiles(comparison, width)),
        ("Learning curves, by seconds", _learning_curves(comparison, "seconds", width)),
    ]


def lines_of(env: EnvResults, arm: str, along: str) -> list[Array]:
    """Returns the line of each counted run. From its failure on, a run has the worst score."""
    if not env.curve:
        return []
    lines = []
    for run in counted_runs(env.arms[arm].runs):
        points = line(run.records, env.curve, along)
        if run.failed and env.scale:
            end = np.nextafter(points[-1, 0], np.inf) if len(points) else 0
            points = np.r_[points, [[end, env.scale.worst]]]
        lines.append(points)
    return lines


def _across_envs(comparison: Comparison) -> dict[str, Curve | None]:
    """Normalised curves, over each env's steps as a share of its longest run."""
    arms: dict[str, list[list[Array]]] = {arm: [] for arm in comparison.drawn()}
    for env in comparison.envs.values():
        if scale := env.scale:
            lines = {arm: lines_of(env, arm, "step") for arm in arms}
            ends = [one[-1, 0] for own in lines.values() for one in own if len(one)]
            budget = max([*ends, 1])
            for arm, own in lines.items():
                arms[arm].append([np.c_[p[:, 0] / budget, scale.normalised(p[:, 1])] for p in own])
    return {arm: aggregated(envs) for arm, envs in arms.items()}


def _learning_curves(comparison: Comparison, along: str, width: float) -> Figure:
    has_total = along == "step" and sum(bool(env.scale) for env in comparison.envs.values()) > 1
    count = len(comparison.envs) + has_total
    columns = min(count, max(1, int(width / 1.6)))
    rows = -(-count // columns)
    figure = _figure(comparison, width, rows * min(2.0, 0.85 * width / columns))
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    letters = int((width / columns - 0.45) * _LETTERS_PER_INCH)
    for axes, (name, env) in zip(panels, comparison.envs.items(), strict=False):
        curves = {arm: aggregated([lines_of(env, arm, along)]) for arm in comparison.drawn()}
        _draw_curves(axes, list(curves.values()), roomy=width / columns > 2.2)
        low, high = axes.get_ylim()  # a threshold far from the curves would flatten them
        if env.threshold is not None and abs(2 * env.threshold - low - high) < 2 * (high - low):
            axes.axhline(env.threshold, color="#777777", linewidth=0.5, zorder=1)
        axes.set(title=_wrapped(name, letters), xlabel=X_LABELS[along])
        axes.set_ylabel(_wrapped(env.curve or comparison.settings.metric, 20))
    if has_total:
        _draw_curves(panels[-1], list(_across_envs(comparison).values()))
        panels[-1].set(title="all envs", xlabel="share of the steps", ylabel="normalised IQM")
        panels[-1].xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def _band_alpha(bands: int) -> float:
    return 0.18 if bands <= 4 else 0.08  # many overlapping bands would hide the lines


def _draw_curves(axes: Axes, curves: Sequence[Curve | None], roomy: bool = False) -> None:
    alpha = _band_alpha(len(curves))
    for curve, colour, dashes in zip(curves, COLOURS, _DASHES, strict=False):
        if curve:
            if curve.band is not None:
                axes.fill_between(curve.x, *curve.band, color=colour, alpha=alpha, linewidth=0)
            marker = "o" if len(curve.x) < 5 else ""
            axes.plot(curve.x, curve.y, color=colour, linestyle=dashes, marker=marker, markersize=2)
    axes.set_xlim(left=0)
    _ticks(axes, 5 if roomy else 3, 6 if roomy else 4)
    if not any(curves):
        _placeholder(axes, "nothing logged")


def _aggregates(comparison: Comparison, width: float) -> Figure:
    arms = comparison.drawn()
    labels = [
        _wrapped(_label(comparison, arm), int(0.3 * width * _LETTERS_PER_INCH)) for arm in arms
    ]
    row = 0.1 + 0.11 * max(label.count("\n") + 1 for label in labels)
    figure = Figure(figsize=(width, 0.55 + row * len(arms)), layout="constrained")
    results = [comparison.overall.get(arm) for arm in arms]
    count = 1 + any(own and own.improvement for own in results)
    panels = figure.subplots(1, count, sharey=True, squeeze=False)[0]
    letters = int(0.7 * width / count * _LETTERS_PER_INCH)
    _draw_intervals(panels[0], [own.iqm if own else None for own in results])
    panels[0].set(title="IQM", xlabel=_wrapped(_score_label(comparison), letters))
    panels[0].set_yticks(range(len(arms)), labels)
    panels[0].set_ylim(len(arms) - 0.5, -0.5)
    if count > 1:
        _draw_intervals(panels[1], [own.improvement if own else None for own in results])
        panels[1].axvline(0.5, color="#777777", linewidth=0.6, zorder=1)
        panels[1].set(title="P(improvement)", xlim=(-0.05, 1.05), xticks=[0, 0.5, 1])
        panels[1].set_xlabel(_wrapped(f"over {comparison.arms[0]}", letters, 2))
    return figure


def _draw_intervals(axes: Axes, estimates: Sequence[Estimate | None]) -> None:
    for row, (each, colour) in enumerate(zip(estimates, COLOURS, strict=False)):
        if each:
            if each.interval:
                axes.plot(each.interval, [row, row], color=colour, lw=6, solid_capstyle="butt")
            axes.plot(each.value, row, "|", color="black", markersize=9, markeredgewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(tick)
    axes.margins(x=0.1)
    axes.grid(False, axis="y")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    if not any(estimates):
        _placeholder(axes, "no scores")


def _profiles(comparison: Comparison, width: float) -> Figure:
    figure = _figure(comparison, width, min(2.4, 0.58 * width))
    axes = figure.add_subplot()
    sign = 1 if comparison.normalised else comparison.sign
    results = [comparison.overall.get(arm) for arm in comparison.drawn()]
    if not any(results):
        _placeholder(axes, "no scores")
        return figure
    steps = np.unique(sign * np.concatenate([s for own in results if own for s in own.scores]))
    margin = 0.03 * (steps[-1] - steps[0] or 1)
    levels = np.r_[steps[0] - margin, steps, steps[-1] + margin]
    for own, colour, dashes in zip(results, COLOURS, _DASHES, strict=False):
        if own:
            sizes = [len(scores) for scores in own.scores]
            weights = statistics.bootstrap_weights(sizes, statistics.BAND_RESAMPLES)
            draws = statistics.performance_profile(
                sign * np.concatenate(own.scores), weights, levels
            )
            if (band := statistics.band(draws)) is not None:
                alpha = _band_alpha(len(results))
                x, (low, high) = sign * levels, band
                axes.fill_between(x, low, high, step="post", color=colour, alpha=alpha, lw=0)
            axes.step(sign * levels, draws[:, 0], where="post", color=colour, linestyle=dashes)
    _ticks(axes, 6, 5)
    axes.set(xlim=sign * levels[[0, -1]], ylim=(-0.02, 1.02))
    axes.set_xlabel(f"{_score_label(comparison)} τ")
    axes.set_ylabel(f"share of runs with score {'>' if sign > 0 else '<'} τ")
    return figure


def _figure(comparison: Comparison, width: float, height: float) -> Figure:
    """Returns a figure with the legend above `height` inches of room."""
    arms, letters = comparison.drawn(), int(width * _LETTERS_PER_INCH)
    labels = [_wrapped(_label(comparison, arm), letters - 8) for arm in arms]
    widths = sorted((len(label) + 7 for label in labels), reverse=True)  # with the line's sample
    columns = max(1, sum(total <= letters for total in accumulate(widths)))
    lines = -(-len(arms) // columns) * max(label.count("\n") + 1 for label in labels)
    figure = Figure(figsize=(width, height + 0.1 + 0.13 * lines), layout="constrained")
    keys = [Line2D([], [], color=c, linestyle=d) for c, d in zip(COLOURS, _DASHES, strict=True)]
    figure.legend(
        keys[: len(arms)],
        labels,
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        borderpad=0,
        labelspacing=0.3,
        columnspacing=1.2,
        handlelength=2.4,
        handletextpad=0.5,
    )
    return figure


def _label(comparison: Comparison, arm: str) -> str:
    """Counts the runs without a score, so that a figure cannot be shown without them."""
    lacking = [run for run in comparison.runs(arm) if run.score is None]
    counts = re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", tables.outcomes(lacking))
    return f"{arm} ({counts})" if lacking else arm


def _score_label(comparison: Comparison) -> str:
    return "normalised score" if comparison.normalised else comparison.settings.metric


def _wrapped(label: str, letters: int, most_lines: int = 6) -> str:
    """Breaks a long label, after a space or a mark such as `=` if it can."""
    lines = [""]
    printable = re.sub(r"[\0-\x1f\x7f-\x9f\ud800-\udfff]", " ", label)
    for word in re.split(r"(?<=[ =_/])|(?<=\.)(?=\D)", printable):
        for piece in textwrap.wrap(word, letters, drop_whitespace=False):
            if lines[-1] and len((lines[-1] + piece).rstrip()) > letters:
                lines.append("")
            lines[-1] += piece
    return "\n".join(one.strip() for one in lines[:most_lines]) + "…" * (len(lines) > most_lines)


def _ticks(axes: Axes, across: int, up: int) -> None:
    for axis, count in ((axes.xaxis, across), (axes.yaxis, up)):
        axis.set_major_locator(MaxNLocator(count, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(tick)


def _placeholder(axes: Axes, words: str) -> None:
    axes.text(0.5, 0.5, words, transform=axes.transAxes, ha="center", color="#555555")
    axes.set_xticks([])
