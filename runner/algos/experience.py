"""What off-policy algorithms share: they play into a replay buffer, and are owed updates for it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor

from runner.algos.algorithm import Cost, Task
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Bound, Collect
from runner.envs.batch import Envs, Spaces
from runner.errors import InputError
from runner.optim.optimiser import OptimiserConfig
from runner.optim.schedules import Schedule, decay
from runner.policies.policy import Policy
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
                "replay draws single transitions, so the policy cannot be recurrent. Use "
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
                "algo.reward_clip would not reach the rewards that algo.hindsight makes. Set it to "
                "null, and use algo.reward_scale."
            )
        if self.storage == "uint8" and task.spaces.observations.dtype.name != "uint8":
            raise InputError(
                "algo.storage=uint8 would round this env's float observations to whole numbers. "
                "Use bfloat16 or float32."
            )
        if self.minibatch_size > self.capacity:
            raise InputError(
                f"algo.minibatch_size={self.minibatch_size} is above algo.capacity="
                f"{self.capacity}. Raise the capacity."
            )
        if task.total_steps <= self.learning_starts - self.horizon * task.num_envs:
            notice(
                f"nothing is learnt: total_steps={task.total_steps} ends before "
                f"algo.learning_starts={self.learning_starts}"
            )
        # What is free on the device is checked when the buffer is made.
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
        """`update` counts one sample's multiply-adds. The buffer checks its own memory."""
        return Cost(
            memory=2 * Rollout.memory(self.horizon, task.num_envs, task.spaces, 0)
            + 3 * Backend.memory(networks, self.minibatch_size, task.num_envs),
            operations_per_step=round(
                2 * (task.policy.forward + self.updates_per_step * self.minibatch_size * update)
            ),
        )

    def rate(self, progress: float) -> float:
        return self.learning_rate * decay(self.schedule, progress)


class Experience:
    """The step `sample` fills `batch`, and the steps in `prioritise` read `errors`."""

    def __init__(
        self, config: OffPolicyConfig, policy: Policy, envs: Envs, backend: Backend
    ) -> None:
        self._config, ranks = config, backend.group.ranks
        seen, done, size = (
            envs.spaces.observations,
            envs.spaces.actions,
            ranks.share(config.minibatch_size),
        )
        self.steps = config.horizon * envs.count
        self._all_steps = self.steps * ranks.count
        self._first = -(-max(config.learning_starts, size * ranks.count) // self._all_steps) - 1
        self._rollout = rollout = Rollout.zeros(
            config.horizon, envs.count, envs.spaces, backend.device, sequels=True
        )
        self._collect = backend.collect(Collect(policy, envs, rollout))
        self._rescale = backend.rescale(policy.scaling, rollout.samples().observations)
        self.buffer = backend.replay(
            capacity=ranks.share(config.capacity),
            observation_shape=seen.size,
            action_shape=done.parts,
            action_dtype=rollout.actions.dtype,
            storage=config.storage_for(envs.spaces),
            mask_size=done.mask_size,
            num_envs=envs.count,
            max_batch_size=size,
            alpha=config.priority_alpha,
            beta=config.priority_beta,
            epsilon=config.priority_epsilon,
            gamma=config.gamma,
            n_step=config.n_step,
            goals=None if config.hindsight == "none" else envs.goals,
            hindsight=None if config.hindsight == "none" else config.hindsight,
            hindsight_share=config.hindsight_share,
            memory_budget=config.memory_budget,
            seed=envs.seed,
        )
        steps = (
            rollout.observations[:-1],
            rollout.actions,
            rollout.rewards,
            rollout.next_observations,
            rollout.terminated,
            rollout.truncated,
            rollout.next_masks if done.masked else None,
            rollout.idle,
        )
        insert = self.buffer.inserting(*(t if t is None else t.flatten(0, 1) for t in steps))
        self._insert = backend.meters.timed("insert", insert)

        batch, sample = self.buffer.sampling(size)
        self.batch: dict[str, Tensor] = {k: v for k, v in vars(batch).items() if k != "indices"}
        self.errors = torch.zeros_like(batch.returns)
        self.sample = Bound("sample", sample)
        prioritise = Bound("prioritise", self.buffer.prioritising(batch.indices, self.errors))
        self.prioritise = [prioritise] if config.priority_alpha else []

    def warming_up(self, index: int) -> bool:
        """Whether no update comes before this round's play."""
        return index <= self._first

    def play(self, index: int, progress: float) -> int:
        """One round into the buffer. Returns how many updates are due."""
        config = self._config
        self._collect(index * config.horizon)
        if config.reward_clip:
            self._rollout.rewards.clamp_(-config.reward_clip, config.reward_clip)
        self._insert()
        self._rescale()
        if config.priority_alpha:
            self.buffer.anneal(progress)
        return self._updates_before(index + 1) - self._updates_before(index)

    def _updates_before(self, index: int) -> int:
        """A fraction of an update is carried from round to round."""
        rounds = max(0, index - self._first)
        return math.ceil(round(rounds * self._all_steps * self._config.updates_per_step, 6))

    def diagnostics(self) -> dict[str, float]:
        values = {"replay_size": float(len(self.buffer))}
        if self._config.priority_alpha:
            values["rejected_priorities"] = self.buffer.rejected
        return values
