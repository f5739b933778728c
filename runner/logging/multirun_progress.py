"""Shows a multirun's progress: one bar on a terminal, and one line for each job elsewhere."""

import time
from contextlib import suppress

from runner.logging.console import duration, is_live
from runner.notices import say

_REDRAW_SECONDS = 0.25


class MultirunProgress:
    """`console` is the value of log.console. `earlier` jobs ended before this launch."""

    def __init__(self, console: str, total: int, earlier: int = 0) -> None:
        self._total, self._earlier = total, earlier
        self._ended = self._failed = 0
        self._running = 0.0  # the sum of the running jobs' finished shares
        self._began: float | None = None
        self._drawn = 0.0
        self._plain = console != "quiet" and not is_live(console)
        self._live = None
        if is_live(console):
            from rich.live import Live

            self._live = Live(auto_refresh=False)
            self._live.start()

    def begin(self) -> None:
        """Starts the clock at the first job, so that start-up does not inflate the time left."""
        self._began = self._began or time.monotonic()

    def end(self, number: int, label: str, failed: bool) -> None:
        self._ended += 1
        self._failed += failed
        if self._plain:
            verb = "failed" if failed else "finished"
            say(f"job {number} has {verb}: {label}".rstrip(": ") + f" ({self._status()})")

    def show(self, running: float) -> None:
        self._running = running
        if time.monotonic() > self._drawn + _REDRAW_SECONDS:
            self._draw()

    def close(self) -> None:
        self._running = 0
        self._draw()
        if self._live:
            with suppress(OSError, SystemExit):
                self._live.stop()

    def seconds_left(self) -> float | None:
        done = self._ended + self._running
        if not (done and self._began):
            return None
        return (time.monotonic() - self._began) * max(0, self._total - self._earlier - done) / done

    def _status(self) -> str:
        words = [f"{self._earlier + self._ended:,} of {self._total:,} jobs"]
        words += [f"{self._failed:,} failed"] * bool(self._failed)
        if left := self.seconds_left():
            words.append(f"about {duration(left)} left")
        return ", ".join(words)

    def _draw(self) -> None:
        self._drawn = time.monotonic()
        if not self._live:
            return
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        row = Table.grid(padding=(0, 2))
        done = self._earlier + self._ended + self._running
        row.add_row(ProgressBar(self._total, done, width=32), self._status())
        with suppress(OSError, SystemExit):  # a closed terminal must not end the multirun
            self._live.update(row, refresh=True)
