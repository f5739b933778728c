"""Networks and losses from papers, written in ordinary PyTorch, learn."""

import pytest

from tests.papers.cases import CASES

IN_TORCH = {"forgetful_memory"}  # it computes in complex numbers


@pytest.mark.parametrize("name", CASES)
def test_an_idea_runs_fused_and_learns_far_more_than_random_play(train, name):
    overrides, threshold = CASES[name]
    result = train(*overrides, "seed=1")
    assert result.eval_return >= threshold
    assert result.summary["backend"] == ("mixed" if name in IN_TORCH else "fused")
