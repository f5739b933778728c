"""The learning curve, as a picture."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.runs.folder import CURVE, METRICS

# The first three that a run has.
_SMALL_PLOTS = ("entropy", "kl", "explained_variance", "q_value", "loss", "gradient_norm")


def draw_curve(folder: Path, title: str, summary: Mapping[str, Any]) -> None:
    # Not pyplot, which would choose a backend for the whole process.
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    with (folder / METRICS).open(encoding="utf-8") as file:
        records = [json.loads(line) for line in file]
    small = [name for name in _SMALL_PLOTS if any(name in record for record in records)][:3]
    figure = Figure(figsize=(10, 5), dpi=100)
    grid = figure.add_gridspec(
        max(len(small), 1), 2, width_ratios=(2.4, 1), left=0.08, right=0.98, top=0.88, hspace=0.4
    )
    figure.suptitle(
        f"{title}: {summary['steps']:,} steps in {summary['train_seconds']:.2f} s", parse_math=False
    )

    main = figure.add_subplot(grid[:, 0] if small else grid[:, :])
    plots = {"episode_return": main}
    plots |= {name: figure.add_subplot(grid[row, 1], sharex=main) for row, name in enumerate(small)}
    for name, axes in plots.items():
        points = [(record["step"], record[name]) for record in records if name in record]
        if points:
            marker = "o" if len(points) < 10 else ""
            axes.plot(
                *zip(*points, strict=True), marker=marker, label="training episodes, as they end"
            )
        axes.set_title(name.replace("_", " "), loc="left", fontsize=10)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.tick_params(labelsize=9, labelbottom=name not in small[:-1])
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    if scores := [(r["step"], r["eval_return"]) for r in records if "eval_return" in r]:
        main.plot(*zip(*scores, strict=True), ".-", color="C2", label="evaluation at intervals")
    if (score := summary["eval_return"]) is not None:
        label = f"final evaluation: {score:.5g}"
        main.plot(summary["steps"], score, "*", color="C1", markersize=13, label=label)
    if main.lines:
        main.legend(frameon=False)
    else:
        main.text(0.5, 0.5, "no episode has ended", ha="center", transform=main.transAxes)
    main.set(xlabel="env steps", xlim=(0, 1.03 * summary["steps"]))
    figure.savefig(folder / CURVE)
