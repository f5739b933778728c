"""The protocol of a metric sink. logger.py says how to add one."""

from collections.abc import Mapping
from typing import Any, Protocol

Record = Mapping[str, float]  # a line of metrics.jsonl
Summary = Mapping[str, Any]  # the content of summary.json


class Sink(Protocol):
    def log(self, record: Record) -> None: ...

    def close(self, summary: Summary) -> None:
        """Is called once, however the run ends."""
