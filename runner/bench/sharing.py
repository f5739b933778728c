"""Measures how much speed a torch run keeps while other runs use the same cores."""

import statistics
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from runner.bench.measure import Row, background_python, interleaved, ratio
from runner.notices import ignore_note
from runner.storage.reading import read_records

COUNTS = (1, 2, 3)  # of runs at once
OVERRIDES = "env=breakout device=cpu backend=torch"
WINDOW_SECONDS = 3.0
# The longest wait for every run's first update. A run with none in the window scores 0.
START_SECONDS = 30.0
_POLL_SECONDS = 0.2
_ENDLESS = "total_steps=1_000_000_000 eval.episodes=0 log.interval=1 log.console=quiet"


def _steps(folder: Path) -> int:
    records = read_records(folder, ignore_note)
    return int(records[-1]["step"]) if records else 0


def rates_at_once(overrides: Sequence[str], count: int) -> list[float]:
    """Measures each run's rate over one window, which opens when all have made an update."""
    # The limit ends a run even if this process is killed.
    limit = f"stop.after_seconds={2 * (START_SECONDS + WINDOW_SECONDS)}"
    words = ["-m", "runner", *overrides, *_ENDLESS.split(), limit]
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folders = [Path(temporary, str(number)) for number in range(count)]
        runs = [
            stack.enter_context(background_python(*words, f"hydra.run.dir={folder}", status=None))
            for folder in folders
        ]
        deadline = time.perf_counter() + START_SECONDS
        while not all(map(_steps, folders)) and time.perf_counter() < deadline:
            if any(run.poll() is not None for run in runs):
                break
            time.sleep(_POLL_SECONDS)
        opened = [(time.perf_counter(), _steps(folder)) for folder in folders]
        time.sleep(WINDOW_SECONDS)
        closed = [(time.perf_counter(), _steps(folder)) for folder in folders]
    return [
        (last - first) / (end - start)
        for (start, first), (end, last) in zip(opened, closed, strict=True)
    ]


def measure_sharing(repeats: int) -> list[Row]:
    """Each repeat is scored by its slowest run."""
    turns = interleaved({n: partial(rates_at_once, OVERRIDES.split(), n) for n in COUNTS}, repeats)
    best = {count: max(map(min, turns[count])) for count in COUNTS}
    median = {count: statistics.median(map(min, turns[count])) for count in COUNTS}
    return [
        {
            "runs_at_once": count,
            "backend": "torch",
            "steps_per_second": best[count],
            "median_steps_per_second": median[count],
            "share_of_lone": ratio(best[count], best[1]),
            "median_share_of_lone": ratio(median[count], median[1]),
            "turns": turns[count],
        }
        for count in COUNTS
    ]
