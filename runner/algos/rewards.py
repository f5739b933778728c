"""Normalises rewards by the running standard deviation of the discounted return."""

import torch
from torch import Tensor

from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Apply
from runner.policies.scaling import merge_moments


def discounted_moments(
    rewards: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    before: Tensor,
    *,
    gamma: float,
    reward_clip: float,
) -> dict[str, Tensor]:
    """Returns the mean and variance of G[t] = gamma G[t-1] + r[t] over `[time, env]`.

    G restarts with each episode. `before` and "after" are each env's G at the rollout's two ends.
    """
    returns, carried = rewards.clamp(-reward_clip, reward_clip), before
    for row, ended in zip(returns, terminated | truncated, strict=True):
        carried = row.add_(carried, alpha=gamma).masked_fill(ended, 0)
    return {"after": carried, "mean": returns.mean(), "variance": returns.var(correction=0)}


class RewardNormaliser:
    def __init__(
        self, backend: Backend, rollout: Rollout, gamma: float, reward_clip: float
    ) -> None:
        self._group, rewards = backend.group, rollout.rewards
        self._samples = rewards.numel() * backend.group.ranks.count
        self.state = {
            "returns": torch.zeros_like(rewards[0]),
            "mean": rewards.new_zeros(()),
            "variance": rewards.new_zeros(()),
            "count": rewards.new_zeros((), dtype=torch.int64),
        }
        self._latest = mean, variance = rewards.new_zeros(()), rewards.new_zeros(())
        inputs = {name: getattr(rollout, name) for name in ("rewards", "terminated", "truncated")}
        self._measure = backend.apply(
            Apply(
                discounted_moments,
                inputs | {"before": self.state["returns"]},
                {"after": self.state["returns"], "mean": mean, "variance": variance},
                {"gamma": gamma, "reward_clip": reward_clip},
                serial=True,
            )
        )

    def __call__(self) -> Tensor:
        """Updates the statistics from the rollout, and returns the factor for its rewards."""
        self._measure()
        self._group.pool_moments(*self._latest)
        mean, variance, count = (self.state[name] for name in ("mean", "variance", "count"))
        merge_moments(mean, variance, count, *self._latest, self._samples)
        # The floor keeps the factor bounded when the return hardly varies.
        return (torch.maximum(variance, mean.square() / 100) + 1e-8).rsqrt()
