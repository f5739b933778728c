"""Measures how much speed a torch run keeps while other runs use the same cores."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from runner.bench.measure import Row, background_command, interleaved, ratio
from runner.errors import TrainingError
from runner.notices import ignore_note
from runner.storage.reading import read_records

COUNTS = (1, 2, 3)  # of runs at once
OVERRIDES = "env=breakout device=cpu backend=torch"
WINDOW_SECONDS = 3.0
# The longest wait for every run's first update. A run with none in the window scores 0.
START_SECONDS = 30.0
_POLL_SECONDS = 0.2
_ENDLESS = "total_steps=1_000_000_000 eval.episodes=0 log.interval=1 log.console=quiet"


@dataclass(frozen=True)
class _Training:
    process: subprocess.Popen[bytes]
    folder: Path
    stderr: Path

    def steps(self) -> int:
        """Returns the steps so far, and fails if the run has ended."""
        records = read_records(self.folder, ignore_note)
        if self.process.poll() is not None:
            said = self.stderr.read_text(encoding="utf-8", errors="replace").strip()
            raise TrainingError(f"a run that was to share the cores ended early: {said}")
        return int(records[-1]["step"]) if records else 0


@contextmanager
def _training(overrides: Sequence[str]) -> Iterator[_Training]:
    # The limit ends the run even if this process is killed.
    limit = f"stop.after_seconds={2 * (START_SECONDS + WINDOW_SECONDS)}"
    with tempfile.TemporaryDirectory() as temporary:
        folder, stderr = Path(temporary, "run"), Path(temporary, "stderr")
        words = [*overrides, *_ENDLESS.split(), limit, f"hydra.run.dir={folder}"]
        with stderr.open("wb") as log, background_command(words, log) as process:
            yield _Training(process, folder, stderr)


def rates_at_once(overrides: Sequence[str], count: int) -> list[float]:
    """Measures each run's rate over one window, which opens when all have made an update."""
    with ExitStack() as stack:
        runs = [stack.enter_context(_training(overrides)) for _ in range(count)]
        deadline = time.perf_counter() + START_SECONDS
        while not all(run.steps() for run in runs) and time.perf_counter() < deadline:
            time.sleep(_POLL_SECONDS)
        opened = [(time.perf_counter(), run.steps()) for run in runs]
        time.sleep(WINDOW_SECONDS)
        closed = [(time.perf_counter(), run.steps()) for run in runs]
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
