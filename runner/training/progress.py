"""How far a run has come. It is saved with each checkpoint, and counts on through a resume."""

from dataclasses import dataclass, field


@dataclass
class Progress:
    updates: int = 0
    steps: int = 0
    calibration_steps: int = 0
    seconds: float = 0.0  # from the first env step to the end of the latest update
    checkpoints: int = 0
    checkpoint_seconds: float = 0.0
    returns: dict[str, float] = field(default_factory=dict)  # the latest record's
    # The log interval under way: where it began, and the learner's means that have been read so
    # far, each as a sum over updates with their count.
    recorded_steps: int = 0
    recorded_seconds: float = 0.0
    read_updates: int = 0
    sums: dict[str, list[float]] = field(default_factory=dict)


def updates_in(steps: int, batch: int) -> int:
    """An interval, in whole updates."""
    return max(1, round(steps / batch))
