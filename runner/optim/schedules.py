"""Factors that fall from 1 as a run's progress goes from 0 to 1."""

import math
from typing import Literal

Schedule = Literal["constant", "linear", "cosine"]


def decay(schedule: Schedule, progress: float) -> float:
    match schedule:
        case "constant":
            return 1.0
        case "linear":
            return 1 - progress
        case "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
