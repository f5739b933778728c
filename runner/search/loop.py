"""The main loop of a sweep: it hands trials to workers and records their outcomes."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from runner.errors import TrainingError
from runner.launch.workers import Death, LocalWorkers
from runner.search.ray_workers import RayWorkers
from runner.search.schedule import Schedule
from runner.search.trials import Event, Order, Outcome, Reply, Trial

# Each worker has a slot, numbered from 0, in which a replacement can be started.
Workers = LocalWorkers | RayWorkers

_POLL_SECONDS = 0.25
_FAILURES_TO_STOP = 5


@dataclass
class Loop:
    """`show` is called after each poll, with the trials that have ended since the last one."""

    schedule: Schedule
    workers: Workers
    order_for: Callable[[Trial], Order]
    show: Callable[[list[Trial]], None]
    notice: Callable[[str], None]

    def __post_init__(self) -> None:
        self.study = self.schedule.study
        self._idle: list[int] = []
        self._busy: dict[int, tuple[Trial, float]] = {}  # each with the time of its start
        self._ended: list[Trial] = []  # since the last poll
        self._failures: list[Trial] = []
        self._noticed: set[str] = set()

    def run(self) -> None:
        for slot in range(self.workers.count):
            self.workers.start(slot)
        while True:
            events = self.workers.wait(_POLL_SECONDS)
            with self.study.lock():
                for slot, item in events:
                    self._handle(slot, item)
                self._end_overdue()
                self._stop_if_all_fail()
                while self._idle and (trial := self.schedule.take()):
                    self._busy[slot := self._idle.pop()] = trial, time.monotonic()
                    self.workers.send(slot, self.order_for(trial))
                self.show(self._ended)
                self._ended = []
                if not self._busy and self.schedule.is_over():
                    return

    def _handle(self, slot: int, event: Event) -> None:
        if isinstance(event, Reply):
            self._print_notes(event.notices)
            self._end(slot, event.outcome)
        elif isinstance(event, Death) and slot in self._busy:
            self._end(slot, Outcome("failed", event.reason))
        elif isinstance(event, Death) and slot not in self._idle:
            raise TrainingError(
                f"a worker could not start: {event.reason}. If a script calls runner.sweep, it "
                'must do so under `if __name__ == "__main__":`.'
            )
        if isinstance(event, Death) or (event and event.needs_restart):
            self._replace(slot)
        else:
            self._idle.append(slot)

    def _end_overdue(self) -> None:
        limit = self.schedule.settings.trial_timeout
        for slot, (trial, start) in list(self._busy.items()):
            if time.monotonic() - start > limit:
                outcome = Outcome("failed", f"it ran past sweep.trial_timeout={limit:g}")
            elif trial.finalist is None and self.schedule.is_late():
                outcome = Outcome("pruned", "the search's time ran out")
            else:
                continue
            self._replace(slot)
            self._end(slot, outcome)

    def _replace(self, slot: int) -> None:
        self._idle = [other for other in self._idle if other != slot]
        self.workers.kill(slot)
        self.workers.start(slot)

    def _end(self, slot: int, outcome: Outcome) -> None:
        trial, start = self._busy.pop(slot)
        seconds, clock = time.monotonic() - start, self.schedule.clock()
        trial = replace(trial, outcome=outcome, wall_seconds=seconds, ended_at=clock)
        self.study.update(trial)
        self._ended.append(trial)
        if trial.state == "failed":
            self._failures.append(trial)

    def _print_notes(self, notices: list[str]) -> None:
        """Prints each kind of note once, since hundreds of trials may repeat it."""
        for text in notices:
            if (kind := _kind(text)) not in self._noticed:
                self._noticed.add(kind)
                self.notice(text)

    def _stop_if_all_fail(self) -> None:
        """Counts only this launch's failures, since earlier causes may have been fixed."""
        reasons = [str(trial.outcome.reason) for trial in self._failures[:_FAILURES_TO_STOP]]
        if (
            len(reasons) == _FAILURES_TO_STOP
            and len(set(map(_kind, reasons))) == 1
            and not any(trial.state == "finished" for trial in self.study.trials)
        ):
            raise TrainingError(
                f"the first {len(reasons)} trials failed the same way: {reasons[0]}"
            )


def _kind(text: str) -> str:
    """Removes the numbers, which differ from trial to trial."""
    return re.sub(r"\d[\d.,]*(e[-+]?\d+)?", "", text)
