"""Writes metrics.jsonl, with one JSON object a line."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from runner.logging.sink import Record, Summary
from runner.storage.run_folder import METRICS, Folder


class JsonlSink:
    """Records that a full disk refuses wait in memory, so the file has whole lines and no gap."""

    def __init__(self, folder: Folder, notice: Callable[[str], None]) -> None:
        self._folder, self._notice = folder, notice
        self._file = Path(folder, METRICS).open("a+b", buffering=0)  # noqa: SIM115
        self._unwritten = bytearray()

    def log(self, record: Record) -> None:
        self._unwritten += json.dumps(record, allow_nan=False).encode() + b"\n"
        self._write()

    def sync(self) -> None:
        with suppress(OSError):
            if not (path := Path(self._folder, METRICS)).exists():  # deleted, but still open
                deleted, self._file = self._file, path.open("a+b", buffering=0)
                with deleted:
                    deleted.seek(0)
                    self._unwritten[:0] = deleted.readall()
            self._write()
            os.fsync(self._file.fileno())

    def close(self, summary: Summary) -> None:
        self._write()
        self._file.close()
        if lost := self._unwritten.count(b"\n"):
            self._notice(f"{METRICS} lacks its last {lost} records")

    def _write(self) -> None:
        written = 0
        try:
            while written < len(self._unwritten):
                written += self._file.write(self._unwritten[written:])
        except OSError as error:
            self._notice(f"records wait until {METRICS} can be written: {error.strerror}")
            if torn := written - (self._unwritten.rfind(b"\n", 0, written) + 1):
                self._file.truncate(self._file.tell() - torn)
                written -= torn
        del self._unwritten[:written]
