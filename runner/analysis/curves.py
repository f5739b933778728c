"""Aggregates the learning curves of several runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from runner.analysis.statistics import (
    BAND_RESAMPLES,
    Array,
    band,
    bootstrap_weights,
    interquartile_mean,
)

Records = Sequence[Mapping[str, float]]

_POINTS = 100  # per curve, about one for every four pixels


@dataclass(frozen=True)
class Curve:
    x: Array
    y: Array
    band: Array | None  # [2, point]


def curve(seeds: Sequence[Records], metric: str, along: str) -> Curve | None:
    return aggregated([[line(records, metric, along) for records in seeds]])


def line(records: Records, metric: str, along: str) -> Array:
    """Returns `[point, 2]`. A long run's records are averaged in bins, so that none is skipped."""
    points = np.array([(r[along], r[metric]) for r in records if metric in r], float)
    if len(points) <= _POINTS:
        return points.reshape(-1, 2)
    starts = np.arange(_POINTS) * len(points) // _POINTS
    return np.add.reduceat(points, starts) / np.diff(starts, append=len(points))[:, None]


def aggregated(envs: Sequence[Sequence[Array]]) -> Curve | None:
    """Returns the interquartile mean of the lines of each env's runs.

    The curve starts where all runs have begun. A run that ends early keeps its last value.
    """
    envs = [[one for one in lines if len(one)] for lines in envs]
    if not (envs and all(envs)):
        return None
    lines = [one for lines in envs for one in lines]
    x = np.unique(np.concatenate([one[:, 0] for one in lines]))
    x = x[x >= max(one[0, 0] for one in lines)]
    if len(x) > _POINTS:
        x = np.linspace(x[0], x[-1], _POINTS)
    values = np.array([np.interp(x, one[:, 0], one[:, 1]) for one in lines])
    weights = bootstrap_weights([len(lines) for lines in envs], BAND_RESAMPLES)
    draws = np.array([interquartile_mean(column, weights) for column in values.T])
    return Curve(x, draws[:, 0], band(draws))
