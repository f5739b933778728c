"""Runs a sink in its own thread, so that training never waits for it."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from runner.logging.sink import Record, Sink, Summary


class Background:
    def __init__(self, make: Callable[[], Sink], open_timeout: float, close_timeout: float) -> None:
        self._close_timeout = close_timeout
        self._records: SimpleQueue[Record | None] = SimpleQueue()
        self._summary: Summary = {}
        self._error: Exception | None = None
        opened = threading.Event()
        self._thread = threading.Thread(target=self._serve, args=(make, opened), daemon=True)
        self._thread.start()
        opened.wait(open_timeout)  # the sink's imports would otherwise slow the training

    def log(self, record: Record) -> None:
        if self._error:
            raise self._error
        self._records.put(dict(record))

    def close(self, summary: Summary) -> None:
        self._summary = summary
        self._records.put(None)
        self._thread.join(self._close_timeout)
        if self._thread.is_alive():
            raise TimeoutError(f"it has not closed in {self._close_timeout:.0f} s")
        if self._error:
            raise self._error

    def _serve(self, make: Callable[[], Sink], opened: threading.Event) -> None:
        try:
            sink = make()
            opened.set()
            while (record := self._records.get()) is not None:
                try:
                    if not self._error:
                        sink.log(record)
                except Exception as error:  # the sink must still be closed
                    self._error = error
            sink.close(self._summary)
        except Exception as error:
            self._error = self._error or error
        finally:
            opened.set()
