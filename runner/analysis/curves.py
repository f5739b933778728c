"""One metric of several seeds, brought onto one axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.analysis.runs import Records
from runner.analysis.statistics import Array, bootstrap_interval, interquartile_mean

_POINTS = 100  # about one for each four pixels


@dataclass(frozen=True)
class Curve:
    x: Array
    y: Array
    band: Array | None  # [2, point]


def curve(seeds: Sequence[Records], metric: str, along: str) -> Curve | None:
    """It starts where all seeds have begun. A seed that ends sooner keeps its last value."""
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
    """[point, 2]. A long run's records are averaged, so that none falls between the points."""
    points = np.array([(r[along], r[metric]) for r in records if metric in r], float)
    if len(points) <= _POINTS:
        return points
    return np.array([part.mean(axis=0) for part in np.array_split(points, _POINTS)])
