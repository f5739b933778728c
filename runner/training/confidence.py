"""Confidence intervals, without scipy."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def interval(samples: Sequence[float] | NDArray[np.float64]) -> list[float] | None:
    """Returns the 95% confidence interval of the mean, from Student's t distribution."""
    if len(samples) < 2:
        return None
    df, mean = len(samples) - 1, float(np.mean(samples))
    # With t = sqrt(df) * tan(angle), the density is cos(angle) ** (df - 1).
    edges = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(df)), 4001)  # it is 0 further out
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (df - 1))
    quantile = math.sqrt(df) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))
    margin = quantile * float(np.std(samples, ddof=1)) / math.sqrt(len(samples))
    return [mean - margin, mean + margin]
