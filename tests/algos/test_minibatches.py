import numpy as np
import pytest
import torch

from runner.algos.minibatches import Prioritised, Shuffled, minibatches_due
from tests.building import make_backend, make_envs


@pytest.mark.parametrize("segments", [False, True])
def test_an_epoch_has_each_sample_once(segments):
    draw = Shuffled(make_backend("torch"), make_envs("probe", 22), 5, 35, segments)
    epochs = [[draw(e, n, 0).tolist() for n in range(draw.per_epoch)] for e in range(2)]
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert [len(rows) for rows in epoch] == [35, 35, 35, 5]
        rows = np.concatenate(epoch)
        assert sorted(rows) == list(range(110))
        assert (np.diff(rows.reshape(22, 5)) == 22).all() == segments


@pytest.mark.parametrize(("alpha", "progress"), [(0.7, 0.0), (1.0, 0.5), (2.0, 1.0)])
def test_segments_are_drawn_by_priority_and_weighted_by_an_annealed_beta(backend, alpha, progress):
    advantages = torch.randn(4, 37, generator=torch.Generator().manual_seed(0))
    draw = Prioritised(make_backend(backend), make_envs("probe", 37), advantages, 120, alpha, 0.4)
    rows = torch.cat([draw(epoch, 0, progress).view(30, 4).clone() for epoch in range(1000)])
    assert (rows.diff() == 37).all()

    probs = advantages.double().abs().sum(0) ** alpha
    probs /= probs.sum()
    counts, expected = rows[:, 0].bincount(minlength=37), len(rows) * probs
    assert ((counts - expected) ** 2 / expected).sum() < 36 + 4 * 72**0.5
    weights = (37 * probs) ** -(0.4 + 0.6 * progress)
    torch.testing.assert_close(draw.weights, weights.float().expand(4, 37), rtol=1e-4, atol=0)
    if progress == 1:  # the weights then undo the bias
        sizes = advantages.abs().flatten()
        weighted = (draw.weights.flatten() * sizes)[rows].mean().item()
        assert weighted == pytest.approx(sizes.mean().item(), rel=0.02)
        assert sizes[rows].mean() > 1.1 * sizes.mean()


@pytest.mark.parametrize("advantage", [0.0, np.nan, np.inf])
def test_any_advantages_give_rows_in_range(backend, advantage):
    advantages = torch.full((2, 9), advantage)
    rows = Prioritised(make_backend(backend), make_envs("probe", 9), advantages, 8, 1, 1)(0, 0, 0)
    assert ((rows >= 0) & (rows < 18)).all()


@pytest.mark.parametrize(
    ("epochs", "counts"), [(2, [8] * 5), (1.1, [5, 4, 5, 4, 4]), (0.1, [1, 0, 1, 0, 0])]
)
def test_a_fraction_of_a_minibatch_is_carried_to_the_next_update(epochs, counts):
    assert [minibatches_due(index, epochs, 4) for index in range(5)] == counts
