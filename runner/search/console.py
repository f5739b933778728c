"""Prints a sweep's progress: a live view on a terminal, and one line per trial elsewhere."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.text import Text

from runner.config.overrides import written
from runner.logging.console import duration, is_live
from runner.notices import say
from runner.search.finalists import candidates
from runner.search.objective import ranked
from runner.search.schedule import Schedule
from runner.search.trials import Trial

_REDRAW_SECONDS = 0.5
_ROWS = 5


def assignments(params: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={written(value)}" for key, value in params.items())


def _result(trial: Trial) -> str:
    if trial.state == "finished":
        return f"score {trial.result[0]:.5g} in {duration(trial.result[1])}"
    return f"{trial.state}: {' '.join(str(trial.outcome.reason).split())}"


class Progress:
    """`console` is the value of log.console."""

    def __init__(self, console: str, schedule: Schedule) -> None:
        self._settings, self._study, self._schedule = schedule.settings, schedule.study, schedule
        self._quiet = console == "quiet"
        self._live = Live(auto_refresh=False) if is_live(console) else None
        self._drawn = 0.0
        if self._live:
            self._live.start()

    def show(self, ended: Sequence[Trial]) -> None:
        if self._live and time.monotonic() > self._drawn + _REDRAW_SECONDS:
            with suppress(OSError, SystemExit):  # rich exits if the terminal has closed
                self._live.update(self._panel(), refresh=True)
            self._drawn = time.monotonic()
        if self._live or self._quiet:
            return
        for trial in ended:
            best = ranked(self._study.trials, self._settings)[:1] if trial.finalist is None else []
            words = [f"best: {each.name}, {_result(each)}" for each in best]
            say(f"{trial.name}: " + "; ".join([_result(trial), *words, self._times()]))

    def close(self) -> None:
        if self._live:
            with suppress(OSError, SystemExit):
                self._live.update(self._panel())
                self._live.stop()

    def _times(self) -> str:
        left = self._schedule.seconds_left()
        elapsed = f"{duration(self._schedule.clock())} elapsed"
        return f"{elapsed}, about {duration(left)} left" if left else elapsed

    def _panel(self) -> RenderableType:
        def line(text: str, style: str = "") -> Text:
            return Text(text, style, no_wrap=True, overflow="ellipsis")

        trials, reruns, settings = self._study.trials, self._study.reruns, self._settings
        counts = Counter(trial.state for trial in trials)
        states = "   ".join(f"{counts[s]} {s}" for s in ("finished", "pruned", "failed", "running"))
        of = f" of {max(settings.trials, len(trials))}" if settings.trials else ""
        elapsed, left = self._schedule.clock(), self._schedule.seconds_left()
        parts: list[RenderableType] = [
            ProgressBar(elapsed + (left or 0), 0 if left is None else elapsed),
            line(""),
            line(f"{len(trials) - counts['running']}{of} trials:   {states}", "bold"),
        ]
        if reruns:
            planned = len(candidates(trials, settings)) * settings.seeds
            done = min(planned, sum(run.state != "running" for run in reruns))
            parts.append(line(f"finalists on fresh seeds: {done} of {planned}", "bold"))
        parts.append(line(self._times(), "bold"))
        if best := ranked(trials, settings)[:_ROWS]:
            parts += [line(""), *(line(f"{t.name:<10} {_result(t)}") for t in best)]
            parts += [line(""), Text(f"best so far: {assignments(best[0].params)}", "dim")]
        if failed := [trial for trial in self._study.runs if trial.state == "failed"]:
            parts += [line(""), line(f"{failed[-1].name} {_result(failed[-1])}", "red")]
        return Panel(Group(*parts), width=88, border_style="dim")


def last_lines(summary: Mapping[str, Any]) -> list[str]:
    counts = Counter(trial["state"] for trial in summary["trials"])
    states = ", ".join(f"{counts[state]} {state}" for state in ("finished", "pruned", "failed"))
    lines = [f"finished in {duration(summary['seconds'])}: of the trials, {states}"]
    if summary["finalists"]:
        lines.append(f"{'trial':>7}  {'in search':>9}  on fresh seeds")
    for each in summary["finalists"]:
        score = summary["trials"][each["number"]]["score"]
        lines.append(f"{each['number']:>7}  {score:>9.5g}  {verdict(each, summary['target'])}")
    params = summary["trials"][summary["best"]]["params"]
    return [*lines, f"winner: trial {summary['best']}, {assignments(params)}"]


def verdict(finalist: Mapping[str, Any], target: float | None) -> str:
    interval, runs = finalist["interval"], len(finalist["scores"]) + finalist["failed"]
    text = f"{finalist['mean']:.5g}"
    if interval:
        text += " (95%: {:.5g} to {:.5g})".format(*interval)
    text += f" in {duration(finalist['mean_seconds'])}, "
    reached = finalist["reached"]
    text += f"{runs} seeds" if target is None else f"{reached} of {runs} reach {target:g}"
    return text + f", {finalist['failed']} failed" * bool(finalist["failed"])
