"""Networks and losses from papers, written in ordinary PyTorch, learn."""

import pytest

from tests.papers.cases import CASES

BACKEND = "auto"


@pytest.mark.parametrize("name", CASES)
def test_learns_far_more_than_random_play(train, name):
    overrides, threshold = CASES[name]
    result = train(*overrides, f"backend={BACKEND}", "seed=1")
    assert result.eval_return >= threshold
