import numpy as np
import pytest
import torch

from runner.algos.rewards import ReturnRange, RewardNormaliser
from runner.backends.rollout import Rollout
from tests.building import assert_same_weights, make_backend, spaces_of


def test_rewards_are_divided_by_the_running_std_of_discounted_returns(backend):
    torch.manual_seed(0)
    rollout = Rollout.zeros(6, 21, spaces_of(1, 1))
    normalise = RewardNormaliser(make_backend(backend), rollout, 0.9, 4.0)
    running, seen = np.zeros(21), []
    for _ in range(3):
        rollout.rewards.normal_(1, 3)
        rollout.terminated.bernoulli_(0.1)
        rollout.truncated.bernoulli_(0.1)
        for rewards, ended in zip(
            rollout.rewards, rollout.terminated | rollout.truncated, strict=True
        ):
            seen.append(0.9 * running + rewards.clamp(-4, 4).numpy())
            running = np.where(ended, 0, seen[-1])
        assert normalise().item() == pytest.approx(1 / np.std(seen), rel=1e-5)


def test_with_normalised_rewards_their_unit_does_not_matter(train, backend):
    gentle = ("algo.optimiser.epsilon=1e-4", "algo.learning_rate=3e-4", "total_steps=4096")
    task = ("env.length=3", "algo.normalise_rewards=true", f"backend={backend}", *gentle)
    assert_same_weights(*(train(*task, f"env.prize={prize}") for prize in (1, 4096)))


def test_returns_are_scaled_so_that_the_largest_so_far_is_the_limit(backend):
    torch.manual_seed(0)
    rollout = Rollout.zeros(6, 150, spaces_of(1, 1))
    tracker = ReturnRange(make_backend(backend), rollout, 0.9, 7.0)
    running, seen = np.zeros(150), []
    for mean in (-1, -4, 0.1):
        rollout.rewards.normal_(mean, 1)
        rollout.terminated.bernoulli_(0.1)
        rollout.truncated.bernoulli_(0.1)
        for rewards, ended in zip(
            rollout.rewards, rollout.terminated | rollout.truncated, strict=True
        ):
            seen.append(0.9 * running + rewards.numpy())
            running = np.where(ended, 0, seen[-1])
        tracker.update()
        assert tracker.scale.item() == pytest.approx(7 / np.abs(seen).max(), rel=1e-5)
