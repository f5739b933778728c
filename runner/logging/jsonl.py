"""metrics.jsonl: one object a line."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from runner.logging.sink import Record, Summary


class JsonlSink:
    """What a full disk refuses is kept and tried again, so that the file gets no gap."""

    def __init__(self, path: Path, notice: Callable[[str], None]) -> None:
        self._path, self._notice = path, notice
        self._file = path.open("ab", buffering=0)
        self._unwritten = bytearray()

    def log(self, record: Record) -> None:
        self._unwritten += json.dumps(record, allow_nan=False).encode() + b"\n"
        self._write()

    def sync(self) -> None:
        """Before a checkpoint, which must not outlast the records that lead up to it."""
        self._write()
        with suppress(OSError):
            os.fsync(self._file.fileno())

    def close(self, summary: Summary) -> None:
        self._write()
        self._file.close()
        if lost := self._unwritten.count(b"\n"):
            self._notice(f"{self._path.name} lacks its last {lost} records")

    def _write(self) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: self._file.write(self._unwritten)]
        except OSError as error:
            self._notice(f"records wait until {self._path.name} can be written: {error.strerror}")
