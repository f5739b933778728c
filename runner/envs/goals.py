"""Describes an env's goals and their reward, for hindsight experience replay."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # importing torch would slow make_vec down
    from torch import Tensor

# Maps achieved and desired goals (numpy `[sample, size]`) to rewards and terminations `[sample]`.
RewardFunction = Callable[[Any, Any], tuple[Any, Any]]


@dataclass(frozen=True)
class Goals:
    """Says where the achieved goal and the desired goal are in a flat observation.

    A step is a hit if it ends with the two within `tolerance` of each other. For any other rule,
    give a reward function as `judge`, which runs on the CPU.
    """

    size: int
    achieved_at: int
    desired_at: int
    tolerance: float = 0
    hit_reward: float = 0
    miss_reward: float = -1
    terminates: bool = True  # on a hit
    judge: RewardFunction | None = None

    @property
    def achieved(self) -> slice:
        return slice(self.achieved_at, self.achieved_at + self.size)

    @property
    def desired(self) -> slice:
        return slice(self.desired_at, self.desired_at + self.size)

    def rewards_and_terminations(
        self, achieved: "Tensor", desired: "Tensor"
    ) -> "tuple[Tensor, Tensor]":
        """Returns the rewards and terminations for goals `[..., size]`."""
        if self.judge is None:
            hit = (achieved - desired).square().sum(-1) <= self.tolerance**2
            rewards = achieved.new_full(hit.shape, self.miss_reward)
            return rewards.masked_fill(hit, self.hit_reward), hit & self.terminates
        rows = (x.expand_as(achieved).flatten(0, -2).cpu().numpy() for x in (achieved, desired))
        rewards, ends = (
            achieved.new_tensor(x).view(achieved.shape[:-1]) for x in self.judge(*rows)
        )
        return rewards, ends.bool()
