"""Aggregates seeds: interquartile means, bootstrap intervals and learning curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Records = Sequence[Mapping[str, float]]

_RESAMPLES = 2000
_POINTS = 100  # per curve, about one for every four pixels


def interquartile_mean(values: Array) -> Array:
    """Averages `[seed, ...]` over seeds, without the lowest and the highest quarter."""
    cut = len(values) // 4
    return np.asarray(np.sort(values, axis=0)[cut : len(values) - cut].mean(axis=0))


def bootstrap_interval(values: Array) -> Array:
    """Returns the 95% bootstrap interval `[2, ...]` of the interquartile mean of `[seed, ...]`."""
    draws = np.random.default_rng(0).integers(len(values), size=(len(values), _RESAMPLES))
    columns = values.reshape(len(values), -1).T
    means = np.array([interquartile_mean(column[draws]) for column in columns])
    return np.quantile(means, [0.025, 0.975], axis=1).reshape(2, *values.shape[1:])


@dataclass(frozen=True)
class Curve:
    x: Array
    y: Array
    band: Array | None  # [2, point]


def curve(seeds: Sequence[Records], metric: str, along: str) -> Curve | None:
    """The curve starts where all seeds have begun. A seed that ends early keeps its last value."""
    lines = [line for records in seeds if len(line := _points(records, metric, along))]
    if not lines:
        return None
    x = np.unique(np.concatenate([line[:, 0] for line in lines]))
    x = x[x >= max(line[0, 0] for line in lines)]
    if len(x) > _POINTS:
        x = np.linspace(x[0], x[-1], _POINTS)
    values = np.array([np.interp(x, line[:, 0], line[:, 1]) for line in lines])
    band = bootstrap_interval(values) if len(lines) > 1 else None
    return Curve(x, interquartile_mean(values), band)


def _points(records: Records, metric: str, along: str) -> Array:
    """Returns `[point, 2]`. A long run's records are averaged in bins, so that none is skipped."""
    points = np.array([(r[along], r[metric]) for r in records if metric in r], float)
    if len(points) <= _POINTS:
        return points
    return np.array([part.mean(axis=0) for part in np.array_split(points, _POINTS)])
