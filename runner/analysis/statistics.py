"""What a few seeds can tell, and which results no other beats."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_RESAMPLES = 2000


def interquartile_mean(values: Array) -> Array:
    """[seed, ...] -> [...]: the mean without the lowest and highest quarter, in whole seeds."""
    cut = len(values) // 4
    return np.asarray(np.sort(values, axis=0)[cut : len(values) - cut].mean(axis=0))


def bootstrap_interval(values: Array) -> Array:
    """[seed, ...] -> [2, ...]: 95% of the interquartile means of seeds drawn with replacement."""
    draws = np.random.default_rng(0).integers(len(values), size=(len(values), _RESAMPLES))
    columns = values.reshape(len(values), -1).T
    means = np.array([interquartile_mean(column[draws]) for column in columns])
    return np.quantile(means, [0.025, 0.975], axis=1).reshape(2, *values.shape[1:])


def front(seconds: Sequence[float], scores: Sequence[float]) -> list[int]:
    """The indices, quickest first, of the points that score more than all which are as quick."""
    kept: list[int] = []
    for index in sorted(range(len(scores)), key=lambda i: (seconds[i], -scores[i])):
        if not kept or scores[index] > scores[kept[-1]]:
            kept.append(index)
    return kept
