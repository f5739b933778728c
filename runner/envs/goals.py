"""What hindsight replay must know of an env: where its goals are, and what reaching one pays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # make_vec does not wait for torch
    from torch import Tensor

# From achieved and desired goals, numpy `[sample, size]`, to rewards and terminations `[sample]`.
Judge = Callable[[Any, Any], tuple[Any, Any]]


@dataclass(frozen=True)
class Goals:
    """A flat observation holds the goal that has been achieved, and the one that is desired.

    A step hits where it ends with the two within `tolerance` of each other. For any other rule,
    give a `judge`; that is called on the host.
    """

    size: int
    achieved_at: int
    desired_at: int
    tolerance: float = 0
    hit_reward: float = 0
    miss_reward: float = -1
    terminates: bool = True  # on a hit
    judge: Judge | None = None

    @property
    def achieved(self) -> slice:
        return slice(self.achieved_at, self.achieved_at + self.size)

    @property
    def desired(self) -> slice:
        return slice(self.desired_at, self.desired_at + self.size)

    def judged(self, achieved: "Tensor", desired: "Tensor") -> "tuple[Tensor, Tensor]":
        """Rewards and terminations, from goals `[..., size]`."""
        if self.judge is None:
            hit = (achieved - desired).square().sum(-1) <= self.tolerance**2
            rewards = achieved.new_full(hit.shape, self.miss_reward)
            return rewards.masked_fill(hit, self.hit_reward), hit & self.terminates
        rows = (x.expand_as(achieved).flatten(0, -2).cpu().numpy() for x in (achieved, desired))
        rewards, ends = (
            achieved.new_tensor(x).view(achieved.shape[:-1]) for x in self.judge(*rows)
        )
        return rewards, ends.bool()
