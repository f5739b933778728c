"""Measures how often a report calls arms different, on simulated scores with 10 seeds.

python scripts/simulate_comparisons.py [COMPARISONS]
"""

import sys
from collections.abc import Callable

import numpy as np

from runner.analysis.significance import LEVEL, Sample, against_baseline
from runner.analysis.statistics import Array
from runner.text_table import text_table

SEEDS = 10
EFFECT = 1.5  # standard deviations

Draw = Callable[[np.random.Generator, float], Array]


def _two_modes(rng: np.random.Generator, successes: float, noise: float) -> Array:
    return (rng.random(SEEDS) < successes) + rng.normal(0, noise, SEEDS)


# Each draws the scores of an arm whose mean is higher by `effect` standard deviations.
SHAPES: dict[str, Draw] = {
    "normal": lambda rng, effect: rng.normal(effect, 1, SEEDS),
    "skewed": lambda rng, effect: effect - rng.lognormal(0, 1, SEEDS) / np.sqrt(np.e**2 - np.e),
    "bimodal": lambda rng, effect: effect + _two_modes(rng, 0.5, 0.1) / np.sqrt(0.26),
    # The modes stay, and more runs succeed: 80% against 20% is 1.5 standard deviations.
    "success rate": lambda rng, effect: _two_modes(rng, 0.2 + 0.4 * effect, 0.02),
}


def rate(shape: str, effect: float, envs: int, arms: int, comparisons: int) -> float:
    """With no effect, any arm counts. Otherwise one arm differs, and only that one counts."""
    rng, called = np.random.default_rng(0), 0
    for _ in range(comparisons):
        baseline, *others = (
            [Sample(s := SHAPES[shape](rng, effect * (arm == 1)), s) for _ in range(envs)]
            for arm in range(arms)
        )
        tests = against_baseline(baseline, others)
        if effect:
            called += tests[0].p <= LEVEL and tests[0].sign > 0
        else:
            called += any(test.p <= LEVEL or test.opposed for test in tests)
    return called / comparisons


def main(comparisons: int) -> None:
    rows = [
        {"arms": arms, "envs": envs}
        | {
            shape: " / ".join(f"{rate(shape, e, envs, arms, comparisons):.1%}" for e in (0, EFFECT))
            for shape in SHAPES
        }
        for envs in (1, 3)
        for arms in (2, 3, 5)
    ]
    print(f"called different: identical arms / arms {EFFECT} standard deviations apart")
    print(text_table(rows))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
