"""The statistics of Agarwal et al. (2021), "Deep RL at the Edge of the Statistical Precipice".

Each statistic takes `weights[run, draw]`, which says how much each run counts in each draw of a
bootstrap. Draw 0 is the sample itself, so one call gives both the estimate and its interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

RESAMPLES = 10_000
BAND_RESAMPLES = 2_000  # for the bands of curves and profiles, which have many points


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None  # 95%


def bootstrap_weights(sizes: Sequence[int], resamples: int = RESAMPLES, stream: int = 0) -> Array:
    """Resamples the runs within each env, whose numbers of runs are `sizes`.

    Every env has the same total weight. An env with one run has nothing to resample, and would
    make an interval look narrow, so then there is only draw 0.
    """
    rng, strata = np.random.default_rng(stream), []
    resamples *= min(sizes) > 1
    for size in sizes:
        places = rng.integers(size, size=(size, resamples)) * resamples + np.arange(resamples)
        counts = np.bincount(places.ravel(), minlength=size * resamples).reshape(size, resamples)
        strata.append(np.c_[np.ones(size), counts] * (sum(sizes) / (len(sizes) * size)))
    return np.concatenate(strata)


def band(draws: Array) -> Array | None:
    """Returns the 95% percentile interval `[2, ...]` of `[..., draw]`."""
    if draws.shape[-1] == 1:
        return None
    # Without interpolation, since a draw may be infinite.
    return np.quantile(draws[..., 1:], [0.025, 0.975], axis=-1, method="inverted_cdf")


def estimate(draws: Array) -> Estimate:
    ends = band(draws)
    return Estimate(float(draws[0]), None if ends is None else (float(ends[0]), float(ends[1])))


def interquartile_mean(values: Array, weights: Array) -> Array:
    """Averages the runs without the lowest and the highest quarter, rounded down."""
    order, cut = np.argsort(values, kind="stable"), len(values) // 4
    reached = np.clip(np.cumsum(weights[order], axis=0), cut, len(values) - cut)
    kept = np.diff(reached, axis=0, prepend=cut)
    return np.asarray(values[order] @ kept / (len(values) - 2 * cut))


def mean(values: Array, weights: Array) -> Array:
    return np.asarray(values @ weights / len(values))


def median(values: Array, weights: Array) -> Array:
    """For the runs of one env, whose values may be infinite."""
    order = np.argsort(values, kind="stable")
    reached, half = np.cumsum(weights[order], axis=0), len(values) / 2
    lower, upper = (reached < half).sum(axis=0), (reached <= half).sum(axis=0)
    return np.asarray((values[order][lower] + values[order][upper]) / 2)


def performance_profile(values: Array, weights: Array, levels: Array) -> Array:
    """Returns `[level, draw]`: the share of the runs that score above each level."""
    return np.asarray((values > levels[:, None]) @ weights / len(values))


def probability_of_improvement(x: Array, y: Array, x_weights: Array, y_weights: Array) -> Array:
    """The chance that a run of `x` beats a run of `y` on one env. A tie counts as half."""
    wins = (x[:, None] > y) + 0.5 * (x[:, None] == y)
    x_weights, y_weights = shared_draws(x_weights, y_weights)
    return np.asarray((x_weights * (wins @ y_weights)).sum(axis=0) / wins.size)


def shared_draws(*draws: Array) -> list[Array]:
    """Keeps only draw 0 of each `[..., draw]`, if one of them has no others."""
    count = min(each.shape[-1] for each in draws)
    return [each[..., :count] for each in draws]


def iqm_of(values: Sequence[float] | Array) -> Estimate:
    """The interquartile mean of one env's runs, whatever their order."""
    return estimate(interquartile_mean(np.sort(values), bootstrap_weights([len(values)])))
