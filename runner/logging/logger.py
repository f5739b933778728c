"""Sends each record to all of a run's metric sinks. `Logger.open` creates them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from runner.logging.console import LiveSink, PlainSink, is_live
from runner.logging.jsonl import JsonlSink
from runner.logging.sink import Record, Sink, Summary
from runner.logging.tensorboard import TensorBoardSink
from runner.logging.wandb import WandbConfig, in_background
from runner.notices import ignore_note, say
from runner.ranges import Range
from runner.storage.run_folder import METRICS, Folder


@dataclass(frozen=True)
class LogConfig:
    interval: Literal["auto"] | Annotated[int, Range(1, 10**15)]
    console: Literal["auto", "live", "plain", "quiet"]
    curve: bool
    tensorboard: bool = False


class Logger:
    """A sink that raises gets no more records. The run prints a note and continues."""

    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._sinks: dict[str, Sink] = {}
        self._failed: set[str] = set()

    def open(
        self,
        log: LogConfig,
        wandb: WandbConfig,
        tree: Mapping[str, Any],
        folder: Folder,
        start: tuple[int, float],  # the step and the seconds at which this launch starts
        total_steps: int,
    ) -> None:
        self._add(METRICS, lambda: JsonlSink(folder, self._notice))
        if wandb.mode != "disabled":
            announce = ignore_note if log.console == "quiet" else say
            self._add("W&B", lambda: in_background(wandb, tree, folder, self._notice, announce))
        if log.tensorboard:
            self._add("TensorBoard", lambda: TensorBoardSink(folder, start[0]))
        if log.console != "quiet":
            console = LiveSink if is_live(log.console) else PlainSink
            self._add("the console", lambda: console(total_steps, start))

    def log(self, record: Record) -> None:
        for name, sink in self._sinks.items():
            if name not in self._failed:
                with self._noting_failure(name):
                    sink.log(record)

    def sync(self) -> None:
        if isinstance(jsonl := self._sinks.get(METRICS), JsonlSink):
            jsonl.sync()

    def close(self, summary: Summary) -> None:
        while self._sinks:
            name, sink = self._sinks.popitem()
            with self._noting_failure(name):
                sink.close(summary)

    def _add(self, name: str, make: Callable[[], Sink]) -> None:
        with self._noting_failure(name):
            self._sinks[name] = make()

    @contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:  # rich exits on a broken pipe
            if name not in self._failed:
                self._notice(f"logging to {name} has stopped: {type(error).__name__}: {error}")
            self._failed.add(name)
