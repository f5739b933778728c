"""metrics.jsonl: one object a line."""

import json
from pathlib import Path

from runner.runs.sinks.sink import Record, Summary


class JsonlSink:
    def __init__(self, path: Path) -> None:
        self._file = path.open("x", encoding="utf-8", buffering=1)

    def log(self, record: Record) -> None:
        self._file.write(json.dumps(record, allow_nan=False) + "\n")

    def close(self, summary: Summary) -> None:
        self._file.close()
