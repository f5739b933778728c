"""DQN's config keys, checks and memory estimate. conf/algo/dqn.yaml explains each key."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from runner.algos.action_kinds import require_discrete
from runner.algos.algorithm import Cost, Task
from runner.algos.off_policy_config import OffPolicyConfig
from runner.envs.actions import Readout
from runner.envs.batch import Spaces
from runner.errors import InputError
from runner.ranges import Fraction, Number, Positive, Range


@dataclass(frozen=True)
class DQNConfig(OffPolicyConfig):
    double: bool
    duelling: bool
    noisy: bool
    noisy_deviation: Positive
    loss: Literal["mse", "huber", "c51"]
    atoms: Annotated[int, Range(2, 256)]
    value_low: Number
    value_high: Number
    exploration_start: Fraction
    exploration_end: Fraction
    exploration_share: Fraction
    action_gap: Annotated[float, Range(0, 0.999)] = field(default=0.0, kw_only=True)

    def readout(self, spaces: Spaces) -> Readout:
        require_discrete("DQN and Rainbow need", spaces.actions)
        if self.action_gap and spaces.actions.masked:
            raise InputError(
                "algo.action_gap needs the best legal action of each stored observation, and the "
                "replay buffer does not give that mask. Set algo.action_gap=0 for this env."
            )
        if self.loss != "c51":
            return Readout("values", self.duelling)
        if self.value_low >= self.value_high:
            raise InputError(
                f"algo.value_low={self.value_low:g} must be below "
                f"algo.value_high={self.value_high:g}."
            )
        return Readout("values", self.duelling, self.atoms, self.value_low, self.value_high)

    def cost(self, task: Task) -> Cost:
        policy = task.policy
        passes = 2 + self.double + bool(self.action_gap)
        return self.cost_of(task, policy, passes * policy.forward + policy.backward)
