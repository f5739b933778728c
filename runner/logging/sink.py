"""What the training loop knows of the places that it reports to."""

from collections.abc import Mapping
from typing import Any, Protocol

Record = Mapping[str, float]
Summary = Mapping[str, Any]


class Sink(Protocol):
    def log(self, record: Record) -> None:
        """One log interval's metrics, with `step`."""

    def close(self, summary: Summary) -> None:
        """Called once, however the run ends."""
