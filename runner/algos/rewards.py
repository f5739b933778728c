"""Normalises rewards by the standard deviation or the largest magnitude of the return."""

import math
from collections.abc import Callable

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
    """Returns the mean, variance and max |G| of G[t] = gamma G[t-1] + r[t] over `[time, env]`.

    G restarts with each episode. `before` and "after" are each env's G at the rollout's two ends.
    """
    returns, carried = rewards.clamp(-reward_clip, reward_clip), before
    for row, ended in zip(returns, terminated | truncated, strict=True):
        carried = row.add_(carried, alpha=gamma).masked_fill(ended, 0)
    moments = {"mean": returns.mean(), "variance": returns.var(correction=0)}
    return {"after": carried, **moments, "largest": returns.abs().amax()}


def _bind_moments(
    backend: Backend, rollout: Rollout, gamma: float, reward_clip: float
) -> tuple[Callable[[], None], dict[str, Tensor]]:
    """Returns the step that runs `discounted_moments` on the rollout, and its results."""
    inputs = {name: getattr(rollout, name) for name in ("rewards", "terminated", "truncated")}
    results = {name: rollout.rewards.new_zeros(()) for name in ("mean", "variance", "largest")}
    inputs["before"] = results["after"] = torch.zeros_like(rollout.rewards[0])
    settings = {"gamma": gamma, "reward_clip": reward_clip}
    return backend.apply(Apply(discounted_moments, inputs, results, settings, serial=True)), results


class RewardNormaliser:
    def __init__(
        self, backend: Backend, rollout: Rollout, gamma: float, reward_clip: float
    ) -> None:
        self._group, rewards = backend.group, rollout.rewards
        self._samples = rewards.numel() * backend.group.ranks.count
        self._measure, results = _bind_moments(backend, rollout, gamma, reward_clip)
        self._latest = results["mean"], results["variance"]
        self.state = {
            "returns": results["after"],
            "mean": rewards.new_zeros(()),
            "variance": rewards.new_zeros(()),
            "count": rewards.new_zeros((), dtype=torch.int64),
        }

    def __call__(self) -> Tensor:
        """Updates the statistics from the rollout, and returns the factor for its rewards."""
        self._measure()
        self._group.pool_moments(*self._latest)
        mean, variance, count = (self.state[name] for name in ("mean", "variance", "count"))
        merge_moments(mean, variance, count, *self._latest, self._samples)
        # The floor keeps the factor bounded when the return hardly varies.
        return (torch.maximum(variance, mean.square() / 100) + 1e-8).rsqrt()


class ReturnRange:
    """Keeps `scale` at `limit` divided by the largest magnitude of the discounted return so far."""

    def __init__(self, backend: Backend, rollout: Rollout, gamma: float, limit: float) -> None:
        self._group, self._limit = backend.group, limit
        self._measure, results = _bind_moments(backend, rollout, gamma, math.inf)
        self._latest = results["largest"]
        self.scale = torch.ones_like(self._latest)
        self.state = {"returns": results["after"], "largest": torch.zeros_like(self._latest)}

    def update(self) -> None:
        self._measure()
        self._group.maximise(self._latest)
        largest = self.state["largest"].clamp_(min=self._latest)
        self.scale.copy_(self._limit / (largest + 1e-8))
