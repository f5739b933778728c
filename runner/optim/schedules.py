"""Schedules for the learning rate and the entropy weight."""

import math
from typing import Literal

Schedule = Literal["constant", "linear", "cosine"]


def decay(schedule: Schedule, progress: float) -> float:
    """Returns the factor for a `progress` from 0 to 1."""
    if schedule == "cosine":
        return (1 + math.cos(math.pi * progress)) / 2
    return 1 - progress if schedule == "linear" else 1.0
