import itertools

import numpy as np
import pytest

from runner.analysis.significance import Sample, against_baseline, holm, permutation_test
from scripts.simulate_comparisons import EFFECT, SHAPES, rate


def sample(scores):
    return Sample(np.array(scores, float), np.array(scores, float))


def test_the_p_value_is_that_of_all_possible_splits():
    envs = [([3.0, 9, 4], [1.0, 2, 3.5, 0]), ([700.0, 100, 650], [300.0, 600, 200])]

    def splits(own, other):
        pooled = np.array([*own, *other])
        columns = np.c_[pooled, pooled.argsort().argsort()]
        columns = (columns - columns.mean(axis=0)) / columns.std(axis=0)
        chosen = itertools.combinations(range(len(pooled)), len(own))
        return [columns[list(runs)].sum(axis=0) for runs in chosen]

    sums = np.array([a + b for a, b in itertools.product(*(splits(*env) for env in envs))])
    extreme = abs(sums / sums.std(axis=0)).max(axis=1)
    exact = np.mean(extreme >= extreme[0] - 1e-9)
    arm, baseline = ([sample(env[side]) for env in envs] for side in (0, 1))
    assert permutation_test(arm, baseline) == (pytest.approx(exact, abs=0.008), 1)
    assert permutation_test(baseline, arm) == (pytest.approx(exact, abs=0.008), -1)


def test_holms_correction_matches_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.7, 0.6]) == [1, 1]


def test_one_collapsed_seed_does_not_hide_a_clear_gain():
    p, sign = permutation_test([sample([-1e4, *range(20, 29)])], [sample(range(10))])
    assert (p < 0.01, sign) == (True, 1)


def test_equal_scores_are_no_evidence():
    assert permutation_test([sample([0.1] * 10)], [sample([0.1] * 10)]) == (1, 0)


@pytest.mark.parametrize(("seeds", "envs", "enough"), [(3, 1, False), (4, 1, True), (3, 2, True)])
def test_the_widest_gap_is_significant_exactly_when_the_runs_suffice(seeds, envs, enough):
    low, high = ([sample(np.arange(seeds) + gap)] * envs for gap in (0, 100))
    (test,) = against_baseline(low, [high])
    assert (test.p <= 0.05) == test.decidable == enough


# docs/reports.md has the rates from more comparisons, in more layouts.
LAYOUTS = [*((shape, 1, 2) for shape in SHAPES), ("skewed", 3, 2), ("normal", 1, 3)]


@pytest.mark.parametrize(("shape", "envs", "arms"), LAYOUTS)
def test_identical_arms_are_called_different_in_about_one_comparison_of_twenty(shape, envs, arms):
    comparisons = 400 // envs
    assert rate(shape, 0, envs, arms, comparisons) <= 0.05 + 2.5 * (0.0475 / comparisons) ** 0.5


@pytest.mark.parametrize(("shape", "envs", "arms"), LAYOUTS)
def test_arms_that_differ_by_one_and_a_half_deviations_are_told_apart(shape, envs, arms):
    assert rate(shape, EFFECT, envs, arms, 200 // envs) >= 0.7
