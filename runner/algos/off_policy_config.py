"""The config keys, checks and memory estimate that DQN, SAC and TD3 share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import torch

from runner.algos.algorithm import Cost, Task
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.envs.batch import Spaces
from runner.errors import ConflictError, InputError
from runner.optim.optimiser import OptimiserConfig
from runner.optim.schedules import Schedule, decay
from runner.policies.mlp import MLPConfig
from runner.policies.size import Size
from runner.ranges import Count, Fraction, NonNegative, Positive, Range
from runner.replay.buffer import Alpha, Steps
from runner.replay.storage import Layout, StorageName


@dataclass(frozen=True)
class OffPolicyConfig:
    horizon: Count
    updates_per_step: Annotated[float, Range(0, 1000, open_low=True)]
    minibatch_size: Count
    learning_starts: Annotated[int, Range(0, 10**15)]
    capacity: Count
    storage: Literal["auto"] | StorageName
    memory_budget: Positive | None
    gamma: Fraction
    n_step: Steps
    reward_clip: Positive | None
    reward_scale: Positive
    priority_alpha: Alpha
    priority_beta: Fraction
    priority_epsilon: Positive
    hindsight: Literal["none", "future", "final"]
    hindsight_share: Fraction
    target_interval: Count
    target_share: Annotated[float, Range(0, 1, open_low=True)]
    learning_rate: NonNegative
    schedule: Schedule
    optimiser: OptimiserConfig

    def check(self, task: Task, notice: Callable[[str], None]) -> None:
        if task.policy.state:
            raise InputError(
                "replay samples single transitions, so the policy cannot be recurrent. Use "
                "policy=mlp or policy=cnn, or algo=ppo."
            )
        if self.hindsight != "none" and task.goals is None:
            raise InputError(
                f"algo.hindsight={self.hindsight} needs an env with goals, such as env=bit_flip: a "
                "C++ env with a `goal` in its Spec, or a single Gymnasium env with achieved_goal, "
                "desired_goal and compute_reward. Or set algo.hindsight=none."
            )
        if self.hindsight != "none" and self.reward_clip:
            raise InputError(
                "algo.reward_clip does not apply to the rewards that algo.hindsight computes. "
                "Set it to null, and use algo.reward_scale."
            )
        if self.storage == "uint8" and task.spaces.observations.dtype.name != "uint8":
            raise ConflictError(
                "algo.storage=uint8 would round this env's float observations to whole numbers. "
                "Use bfloat16 or float32.",
                {"algo.storage": "auto"},
            )
        if self.minibatch_size > self.capacity:
            raise ConflictError(
                f"algo.minibatch_size={self.minibatch_size} is above algo.capacity="
                f"{self.capacity}. Raise the capacity.",
                {"algo.capacity": self.minibatch_size, "algo.minibatch_size": self.capacity},
            )
        if task.total_steps <= self.learning_starts - self.horizon * task.num_envs:
            notice(
                f"nothing is learnt: total_steps={task.total_steps} ends before "
                f"algo.learning_starts={self.learning_starts}"
            )
        # The device's free memory is checked later, when the buffer is allocated.
        if self.memory_budget:
            envs, actions = -(-task.num_envs // task.ranks), task.spaces.actions
            Layout(
                -(-self.capacity // task.ranks // envs) * envs,
                envs,
                task.spaces.observations.size,
                self.storage_for(task.spaces),
                actions.parts,
                getattr(torch, actions.dtype.name),
                actions.mask_size,
                -(-self.minibatch_size // task.ranks),
            ).require_room(None, self.memory_budget)

    def storage_for(self, spaces: Spaces) -> StorageName:
        if self.storage != "auto":
            return self.storage
        return "uint8" if spaces.observations.dtype.name == "uint8" else "float32"

    def cost_of(self, task: Task, networks: Size, update: int) -> Cost:
        """`update` is one sample's multiply-adds in a gradient step. The buffer is not counted."""
        learning = self.updates_per_step * self.minibatch_size * update
        return Cost(
            memory=2 * Rollout.memory(self.horizon, task.num_envs, task.spaces, 0)
            + 3 * Backend.memory(networks, self.minibatch_size, task.num_envs),
            operations_per_step=round(2 * (task.policy.forward + learning)),
            gradient_steps_per_step=self.updates_per_step,
        )

    def cost_with_critics(self, task: Task, critic: MLPConfig, delay: int, atoms: int = 1) -> Cost:
        """The cost of two critics, and of an actor that learns on every `delay`th step."""
        policy, inputs = task.policy, task.spaces.observations.size + task.spaces.actions.parts
        head = Size.linear(critic.hidden_size, atoms)
        critics = (critic.hidden_layers_size(inputs, True) + head) * 2
        critic_step = policy.forward + 2 * critics.forward + critics.backward
        actor_step = policy.forward + policy.backward + 2 * critics.forward
        return self.cost_of(task, policy + critics, critic_step + actor_step // delay)

    def rate(self, progress: float) -> float:
        return self.learning_rate * decay(self.schedule, progress)
