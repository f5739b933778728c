"""Hands a multirun's jobs to the workers on this machine, and replaces any that die or hang."""

import re
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from runner.config.trees import Tree
from runner.errors import TrainingError
from runner.launch.job_list import PREFIX, Base, Entry, JobList, write_error
from runner.launch.workers import Death, LocalWorkers, Note
from runner.logging.console import duration
from runner.logging.multirun_progress import MultirunProgress
from runner.notices import say
from runner.storage.reading import is_settled
from runner.training.signals import Signals

TASK = "runner.launch.multirun_job:carry_out"
_POLL_SECONDS = 0.2
# By default a job hangs if it takes no step for this long. Once an identical job has finished, the
# limit is a multiple of that job's whole time, within these bounds.
_LEAST_SILENCE, _MOST_SILENCE, _SILENCE_OVER_WHOLE_JOB = 30, 1800, 10
_SECONDS_TO_SAVE = 60
_NOTES_OF_A_KIND = 3


@dataclass(frozen=True)
class Order:
    job: Entry
    base: Base
    tree: Tree
    command: list[str]
    multirun_folder: Path
    threads: int  # for threads=auto
    is_experiment: bool

    @property
    def folder(self) -> Path:
        return self.multirun_folder / self.job.folder


@dataclass(frozen=True)
class Reply:
    error: str | None = None
    traceback: str | None = None  # of an unexpected error, which may have broken the worker
    stopped: bool = False


@dataclass
class _Running:
    job: Entry
    kind: str
    started: float = field(default_factory=time.monotonic)
    beats: int = -1
    silent_seconds: float = 0


@dataclass
class Supervisor:
    folder: Path
    job_list: JobList
    workers: LocalWorkers
    progress: MultirunProgress
    notice: Callable[[str], None]

    def __post_init__(self) -> None:
        self._errors: dict[int, str] = {}
        self._idle: list[int] = []
        self._busy: dict[int, _Running] = {}
        self._seconds: dict[str, float] = {}  # the longest finished job of each kind
        self._said: set[str] = set()
        self._kinds_said = Counter[str]()
        self._signals = Signals(announce=True)

    def run(self, jobs: Sequence[Entry]) -> dict[int, str]:
        """Returns the jobs' errors by number. After a signal, the jobs save and it is passed on."""
        waiting, workers, signals = deque(jobs), self.workers, self._signals
        with closing(self.progress), closing(workers):
            for slot in range(min(workers.count, len(jobs))):
                workers.start(slot)
            with signals.deferred():
                self._serve(waiting)
        if signals.received:
            signals.reraise(signals.received)
        return self._errors

    def _serve(self, waiting: deque[Entry]) -> None:
        workers, signals, polled = self.workers, self._signals, time.monotonic()
        while self._busy or (waiting and not signals.received):
            for slot, event in workers.wait(_POLL_SECONDS):
                self._handle(slot, event)
            for pulse in workers.pulses:
                pulse.stop = signals.received
            while self._idle and waiting and not signals.received:
                self._send(self._idle.pop(), waiting.popleft())
            before, polled = polled, time.monotonic()
            self._end_hung(min(polled - before, 1))  # time spent suspended does not count
            self.progress.show(sum(workers.pulses[slot].done for slot in self._busy))

    def _send(self, slot: int, job: Entry) -> None:
        job_list, tree = self.job_list, self.job_list.tree_of(job)
        for key, default in {"group": job_list.wandb_group, "name": job.label or None}.items():
            tree["wandb"][key] = tree["wandb"][key] or default
        options = ["--config-dir", job_list.config_dir] if job_list.config_dir else []
        base, threads = job_list.bases[job.base], self.workers.threads
        order = Order(
            job, base, tree, [*options, *job.words], self.folder, threads, job_list.is_experiment
        )
        self._busy[slot] = _Running(job, repr((job.base, job.values | {"seed": 0, "wandb": 0})))
        self.progress.begin()
        self.workers.send(slot, order)

    def _handle(self, slot: int, event: Reply | Note | Death | None) -> None:
        if isinstance(event, Note):
            self._print_note(event.text)
        elif isinstance(event, Death):
            if slot not in self._busy and slot not in self._idle and not self._signals.received:
                raise TrainingError(f"a worker could not start: {event.reason}.")
            self._lose(slot, event.reason.replace("its process", "its process has died: it"))
        elif event is None:
            self._idle.append(slot)
        else:
            if event.traceback and event.traceback not in self._said:
                self._said.add(event.traceback)
                say(event.traceback, stderr=True)
            self._end(slot, "it was interrupted" if event.stopped else event.error)
            self._replace(slot) if event.traceback else self._idle.append(slot)

    def _end_hung(self, seconds: float) -> None:
        for slot, running in list(self._busy.items()):
            beats = self.workers.pulses[slot].beats
            running.silent_seconds = (running.silent_seconds + seconds) * (beats == running.beats)
            running.beats = beats
            if running.silent_seconds > (limit := self._most_silence(running)):
                advice = f"If it is only slow, raise {PREFIX}hang_timeout"
                self._lose(slot, f"it hung: it took no step for {duration(limit)}. {advice}")

    def _most_silence(self, running: _Running) -> float:
        if (limit := self.job_list.settings.hang_timeout) == "auto":
            whole = self._seconds.get(running.kind, _MOST_SILENCE)
            if self.job_list.bases[running.job.base].tree["wandb"]["mode"] == "online":
                whole = _MOST_SILENCE  # one job's wait for the network says nothing of another's
            limit = min(max(_SILENCE_OVER_WHOLE_JOB * whole, _LEAST_SILENCE), _MOST_SILENCE)
        return min(limit, _SECONDS_TO_SAVE) if self._signals.received else limit

    def _lose(self, slot: int, reason: str) -> None:
        self._replace(slot)
        if running := self._busy.get(slot):
            folder = self.folder / running.job.folder
            if not (settled := is_settled(folder)) and not self._signals.received:
                write_error(folder, reason)
            self._end(slot, None if settled else reason)

    def _replace(self, slot: int) -> None:
        self._idle = [other for other in self._idle if other != slot]
        self.workers.kill(slot)
        if not self._signals.received:
            self.workers.start(slot)

    def _end(self, slot: int, error: str | None) -> None:
        running = self._busy.pop(slot)
        if error and self._signals.received:
            return
        if error:
            self._errors[running.job.number] = error
        else:
            seconds = time.monotonic() - running.started
            self._seconds[running.kind] = max(seconds, self._seconds.get(running.kind, 0))
        self.progress.show(sum(self.workers.pulses[other].done for other in self._busy))
        self.progress.end(running.job.number, running.job.label, bool(error))

    def _print_note(self, text: str) -> None:
        """Hundreds of jobs may give one note with other numbers. Each summary has its own."""
        if text not in self._said:
            self._said.add(text)
            self._kinds_said[kind := re.sub(r"[\d.,]+", "", text)] += 1
            if self._kinds_said[kind] <= _NOTES_OF_A_KIND:
                self.notice(text)
