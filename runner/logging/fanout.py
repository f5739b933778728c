"""All of a run's sinks as one. None of them is worth the run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from runner.logging.sink import Record, Sink, Summary


class Fanout:
    """Meets `Sink`. One that raises gets no more records, and the run says so."""

    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._sinks: dict[str, Sink] = {}
        self._failed: set[str] = set()

    def open(self, name: str, make: Callable[[], Sink]) -> None:
        with self._harmless(name):
            self._sinks[name] = make()

    def log(self, record: Record) -> None:
        for name, sink in self._sinks.items():
            if name not in self._failed:
                with self._harmless(name):
                    sink.log(record)

    def close(self, summary: Summary) -> None:
        while self._sinks:
            name, sink = self._sinks.popitem()
            with self._harmless(name):
                sink.close(summary)

    @contextmanager
    def _harmless(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:  # rich exits on a broken pipe
            if name not in self._failed:
                self._notice(f"{name} logs no more: {type(error).__name__}: {error}")
            self._failed.add(name)
