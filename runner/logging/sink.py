"""The protocol of a metric sink. docs/architecture.md says how to add one."""

from collections.abc import Mapping
from typing import Any, Protocol

Record = Mapping[str, float]  # a line of metrics.jsonl
Summary = Mapping[str, Any]  # the content of summary.json


class Sink(Protocol):
    """Only rank 0 has sinks. A resume makes new ones, and may go back to an earlier step."""

    def log(self, record: Record) -> None:
        """Keys differ between records: `episode_*`, `eval_*` and `seconds_*` may come and go."""

    def close(self, summary: Summary) -> None:
        """Is called once, however the run ends."""
