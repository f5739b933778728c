"""The schedule of epsilon-greedy exploration."""

from typing import Protocol


class ExplorationConfig(Protocol):
    @property
    def exploration_start(self) -> float: ...
    @property
    def exploration_end(self) -> float: ...
    @property
    def exploration_share(self) -> float: ...


def epsilon(config: ExplorationConfig, progress: float) -> float:
    """Goes linearly from the start to the end over the first share of the run, and then stays."""
    start, end = config.exploration_start, config.exploration_end
    remaining = 1 - progress / config.exploration_share if config.exploration_share else 0
    return end + max(0, remaining) * (start - end)
