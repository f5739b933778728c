"""Shows progress: as a live view on a terminal, and as plain lines elsewhere."""

import os
import sys
import time
from typing import TYPE_CHECKING

from runner.logging.sink import Record, Summary
from runner.notices import say

if TYPE_CHECKING:
    from rich.console import RenderableType

_SECONDS_BETWEEN_VIEWS = 0.25  # drawing blocks training for milliseconds
_OWN_METRICS = 3  # the most that a plain line shows of the env's metrics and parameters
_PLAIN_LINES = 10
_SECONDS_BETWEEN_LINES = 30
_SPEED = ("step", "seconds", "steps_per_second")


def is_live(console: str) -> bool:
    terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return console == "live" or (console == "auto" and terminal)


def short(count: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= 0.9995 * size:
            return f"{count / size:#.3g}".rstrip(".") + unit
    return f"{count:.0f}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _time_left(record: Record, total_steps: int) -> str:
    return duration(record["seconds"] * (total_steps / record["step"] - 1))


def _is_own_metric(key: str) -> bool:
    """Tells whether a key is one of the env's own metrics, or a parameter of its curriculum."""
    if key.startswith("curriculum_"):
        return not key.endswith("_stage")
    return key.startswith("episode_") and key not in ("episode_return", "episode_length")


class PlainSink:
    def __init__(self, total_steps: int, start: tuple[int, float]) -> None:
        self._total_steps = total_steps
        self._latest: dict[str, float] = {}  # an interval in which no episode ends has no return
        self._printed = (_PLAIN_LINES * start[0] // total_steps, start[1])

    def log(self, record: Record) -> None:
        self._latest |= record
        part = int(_PLAIN_LINES * record["step"]) // self._total_steps
        last_part, last_seconds = self._printed
        if part == last_part and record["seconds"] < last_seconds + _SECONDS_BETWEEN_LINES:
            return
        self._printed = (part, record["seconds"])
        words = [
            f"{record['step'] / self._total_steps:4.0%}",
            f"step {short(record['step']):>5}",
            f"{short(record['steps_per_second']):>5} steps/s",
            f"{_time_left(record, self._total_steps)} left",
        ]
        own = list(filter(_is_own_metric, self._latest))
        for name in ("episode_return", "eval_return", *own[:_OWN_METRICS], "loss", "entropy", "kl"):
            if name in self._latest:
                label = name.removeprefix("episode_").removeprefix("curriculum_")
                words.append(f"{label} {self._latest[name]:<9.4g}")
        say("  ".join(words).rstrip())

    def close(self, summary: Summary) -> None:
        pass


class LiveSink:
    def __init__(self, total_steps: int, start: tuple[int, float]) -> None:
        from rich.live import Live

        self._total_steps = total_steps
        self._latest = {"step": start[0] or 1, "seconds": start[1], "steps_per_second": 0}
        # A refresh thread would compete with the training loop for the GIL.
        self._live = Live(self._view(self._latest), auto_refresh=False)
        self._live.start(refresh=True)
        self._drawn = time.monotonic()

    def log(self, record: Record) -> None:
        self._latest |= record
        if time.monotonic() > self._drawn + _SECONDS_BETWEEN_VIEWS:
            self._live.update(self._view(self._latest), refresh=True)
            self._drawn = time.monotonic()

    def close(self, summary: Summary) -> None:
        self._live.update(self._view(self._latest))
        self._live.stop()

    def _view(self, record: Record) -> "RenderableType":
        from rich.console import Group
        from rich.panel import Panel
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        columns: dict[str, list[tuple[str, str]]] = {"Episodes": [], "Learning": [], "Time": []}
        for name, value in record.items():
            label = name.replace("_", " ")
            if name.startswith("seconds_"):
                share = f"{value / record['seconds']:.0%}"
                columns["Time"].append((label.removeprefix("seconds "), share))
            elif name.startswith(("episode_", "eval_", "curriculum_")):
                columns["Episodes"].append((label.removeprefix("episode "), f"{value:.5g}"))
            elif name not in (*_SPEED, "episodes"):
                columns["Learning"].append((label, f"{value:.3g}"))
        # Plain text is several times faster to lay out than a nested table.
        table = Table(*columns, box=None, expand=True, pad_edge=False)
        cells = []
        for rows in columns.values():
            width = max((len(label) for label, _ in rows), default=0)
            cells.append(Text("\n".join(f"{label:<{width}} {value:>9}" for label, value in rows)))
        table.add_row(*cells)

        total = self._total_steps
        line = (
            f"{short(record['step'])} of {short(total)} steps   "
            f"{short(record['steps_per_second'])} steps/s   "
            f"{duration(record['seconds'])} elapsed   {_time_left(record, total)} left"
        )
        view = Group(ProgressBar(total, record["step"]), Text(f"\n{line}\n", "bold"), table)
        return Panel(view, width=88, border_style="dim")
