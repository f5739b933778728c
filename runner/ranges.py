"""Number types with a range, for the fields of config dataclasses."""

import math
from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False

    def __contains__(self, value: float) -> bool:
        above = value > self.low if self.open_low else value >= self.low
        return above and (value < self.high if self.open_high else value <= self.high)

    def __str__(self) -> str:
        low, high = (f"{int(x):,}" if x % 1 == 0 else f"{x:g}" for x in (self.low, self.high))
        start = f"above {low}" if self.open_low else f"from {low}"
        return f"{start} {'to below' if self.open_high else 'up to'} {high}"


# The upper limits keep sizes within 32 bits, and products of numbers within float32.
Count = Annotated[int, Range(1, 10**9)]
Seed = Annotated[int, Range(0, 2**63 - 1)]
Threads = Annotated[int, Range(1, 1024)]
Number = Annotated[float, Range(-1e12, 1e12)]
Positive = Annotated[float, Range(0, 1e12, open_low=True)]
NonNegative = Annotated[float, Range(0, 1e12)]
Fraction = Annotated[float, Range(0, 1)]
Decay = Annotated[float, Range(0, 1, open_high=True)]
