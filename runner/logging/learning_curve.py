"""The learning curve, as a picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.logging.drawing import Point, Series, Sheet
from runner.notices import unsaid
from runner.storage.reading import is_number, read_records
from runner.storage.run_folder import CURVE

# The first three that a run has.
_SMALL_CHARTS = ("entropy", "kl", "explained_variance", "q_value", "loss", "gradient_norm")
_BLUE, _ORANGE, _GREEN = "#1f77b4", "#ff7f0e", "#2ca02c"


def draw_curve(folder: Path, title: str, summary: Mapping[str, Any]) -> None:
    records = read_records(folder, unsaid)

    def points(name: str) -> list[Point]:
        return [(record["step"], record[name]) for record in records if name in record]

    def curve(name: str, label: str = "") -> Series:
        return Series(found := points(name), _BLUE, 3 * (len(found) < 10), label)

    sheet, steps, score = Sheet(1000, 500), summary["steps"], summary["eval_return"]
    sheet.text((500, 14), f"{title}: {steps:,} steps in {summary['train_seconds']:.3g} s", "ma", 17)
    small = [name for name in _SMALL_CHARTS if points(name)][:3]
    for row, name in enumerate(small):
        box = (740, 70 + 142 * row, 980, 166 + 142 * row)
        sheet.chart(box, name.replace("_", " "), [curve(name)], 1.03 * steps)

    returns = [
        curve("episode_return", "training episodes, as they end"),
        Series(points("eval_return"), _GREEN, 3, "evaluation"),
    ]
    if is_number(score):
        returns.append(Series([(steps, score)], _ORANGE, 6, f"final evaluation: {score:.5g}"))
    right = 660 if small else 980
    if returns := [series for series in returns if series.points]:
        sheet.chart((70, 70, right, 450), "episode return", returns, 1.03 * steps)
        sheet.text(((70 + right) / 2, 474), "env steps", "ma", 14)
    else:
        sheet.text(((70 + right) / 2, 260), "no episode has ended", "mm", 14)
    sheet.save(folder / CURVE)
