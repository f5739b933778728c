"""Decides whether two arms differ by more than the noise of their seeds.

Bootstrap intervals are too narrow for that with ten seeds. A permutation test has the right
false positive rate with any number of seeds, and with any distribution of scores.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from runner.analysis.statistics import Array

LEVEL = 0.05
PERMUTATIONS = 9_999


@dataclass(frozen=True)
class Sample:
    """The runs of one arm on one env. Higher is better."""

    scores: Array  # a failed run has the env's worst score
    order: Array  # the same, but -inf for a failed run, so that it loses even to the worst score


@dataclass(frozen=True)
class Test:
    p: float  # two-sided, and corrected for the number of arms
    sign: int  # 1 if the arm looks better than the baseline, and -1 if it looks worse
    decidable: bool  # False if no scores at all would make so few runs significant
    opposed: bool  # a real gain on one env and a real loss on another, which may cancel in `p`


def against_baseline(baseline: Sequence[Sample], arms: Sequence[Sequence[Sample]]) -> list[Test]:
    """Tests each arm. The baseline and each arm have one sample for each env."""
    results, level = [permutation_test(arm, baseline) for arm in arms], LEVEL / max(len(arms), 1)
    return [
        Test(p, sign, _smallest_possible_p(arm, baseline) <= level, _opposed(arm, baseline, level))
        for p, (_, sign), arm in zip(holm([p for p, _ in results]), results, arms, strict=True)
    ]


def _opposed(arm: Sequence[Sample], baseline: Sequence[Sample], level: float) -> bool:
    by_env = (permutation_test([own], [other]) for own, other in zip(arm, baseline, strict=True))
    return len(arm) > 1 and {sign for p, sign in by_env if p <= level / len(arm)} == {-1, 1}


def permutation_test(arm: Sequence[Sample], baseline: Sequence[Sample]) -> tuple[float, int]:
    """Returns the p-value and the sign of the difference. Runs are shuffled within each env.

    The statistic is the larger of two standardised differences: of the mean scores, and of the
    mean ranks. The first loses power with an outlier, and the second with bimodal scores.
    """
    sums, variances = np.zeros((PERMUTATIONS + 1, 2)), np.zeros(2)
    for env, (own, other) in enumerate(zip(arm, baseline, strict=True)):
        scores, order = np.r_[own.scores, other.scores], np.r_[own.order, other.order]
        pooled = np.c_[_standardised(scores), _standardised(_ranks(order))]
        size, total = len(own.scores), len(scores)
        sums += _shuffles(size, total, env) @ pooled
        variances += pooled.any(axis=0) * size * (total - size) / (total - 1)
    z = sums / np.sqrt(np.where(variances > 0, variances, 1))
    extreme = np.maximum(abs(z[:, 0]), abs(z[:, 1]))
    p = np.mean(extreme >= extreme[0] - 1e-9)  # equal sums may round differently
    return float(p), int(np.sign(max(z[0], key=abs)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction, which keeps the family-wise error rate within the significance level."""
    corrected, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[index] = highest = min(
            1.0, max(highest, (len(p_values) - rank) * p_values[index])
        )
    return corrected


def _smallest_possible_p(arm: Sequence[Sample], baseline: Sequence[Sample]) -> float:
    sizes = [(len(a.scores), len(b.scores)) for a, b in zip(arm, baseline, strict=True)]
    mirrored = all(a == b for a, b in sizes)  # then the opposite split is just as extreme
    return (1 + mirrored) / math.prod(math.comb(a + b, a) for a, b in sizes)


def _ranks(values: Array) -> Array:
    """Tied values share their mean rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2


def _standardised(values: Array) -> Array:
    if values.min() == values.max():
        return np.zeros_like(values)
    return np.asarray((values - values.mean()) / values.std())


@lru_cache(maxsize=8)
def _shuffles(size: int, total: int, stream: int) -> Array:
    """Returns `[shuffle, run]`: 1 for the runs that go to the arm. Row 0 is the observed split."""
    rows = np.tile(np.arange(total) < size, (PERMUTATIONS + 1, 1)).astype(float)
    rows[1:] = np.random.default_rng(stream).permuted(rows[1:], axis=1)
    return rows
