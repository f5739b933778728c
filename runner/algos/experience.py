"""How DQN, SAC and TD3 collect transitions into a replay buffer, and sample minibatches."""

from dataclasses import fields, replace

import torch
from torch import Tensor

from runner.algos.minibatches import minibatches_due
from runner.algos.off_policy_config import OffPolicyConfig as OffPolicyConfig
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Bound, Collect
from runner.envs.batch import Envs
from runner.policies.policy import Policy
from runner.replay.storage import Transitions


class Experience:
    """The envs and their replay buffer.

    `collect` adds transitions. The step `sample` fills `batch` with a minibatch of them. The steps
    in `prioritise` set that minibatch's priorities from `errors`, which is `[sample]`.
    """

    def __init__(
        self, config: OffPolicyConfig, policy: Policy, envs: Envs, backend: Backend
    ) -> None:
        self._config, ranks = config, backend.group.ranks
        actions, size = envs.spaces.actions, ranks.share(config.minibatch_size)
        self.steps = config.horizon * envs.count
        self._steps_of_all_ranks = self.steps * ranks.count
        warmup_steps = max(config.learning_starts, size * ranks.count)
        self._first_learning_round = -(-warmup_steps // self._steps_of_all_ranks) - 1
        self.rollout = rollout = Rollout.zeros(
            config.horizon, envs.count, envs.spaces, backend.device, sequels=True
        )
        self._collect = backend.collect(Collect(policy, envs, rollout))
        self._rescale = backend.rescale(policy.scaling, rollout.samples().observations)
        self.buffer = backend.replay(
            capacity=ranks.share(config.capacity),
            observation_shape=envs.spaces.observations.size,
            action_shape=actions.parts,
            action_dtype=rollout.actions.dtype,
            storage=config.storage_for(envs.spaces),
            mask_size=actions.mask_size,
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
        flat = {name: tensor.flatten(0, 1) for name, tensor in vars(rollout).items()}
        flat["observations"] = rollout.samples().observations
        new = Transitions(**{field.name: flat[field.name] for field in fields(Transitions)})
        insert = self.buffer.inserting(new if actions.masked else replace(new, next_masks=None))
        self._insert = backend.meters.timed("insert", insert)
        batch, sample = self.buffer.sampling(size)
        self.batch: dict[str, Tensor] = {k: v for k, v in vars(batch).items() if k != "indices"}
        self.errors = torch.zeros_like(batch.returns)
        self.sample = Bound("sample", sample)
        prioritise = Bound("prioritise", self.buffer.prioritising(batch.indices, self.errors))
        self.prioritise = [prioritise] if config.priority_alpha else []

    def warming_up(self, index: int) -> bool:
        """Returns whether this round comes before the first gradient step."""
        return index <= self._first_learning_round

    def collect(self, index: int, progress: float, cycle: int = 1) -> int:
        """Adds `horizon` steps of each env to the buffer.

        Returns how many cycles of `cycle` gradient steps are now due.
        """
        config = self._config
        self._collect(index * config.horizon)
        if config.reward_clip:
            self.rollout.rewards.clamp_(-config.reward_clip, config.reward_clip)
        self._insert()
        self._rescale()
        if config.priority_alpha:
            self.buffer.anneal(progress)
        if (rounds := index - self._first_learning_round) < 0:
            return 0
        return minibatches_due(rounds, config.updates_per_step / cycle, self._steps_of_all_ranks)

    play = collect  # its name in earlier releases

    def diagnostics(self) -> dict[str, float]:
        values = {"replay_size": float(len(self.buffer))}
        if self._config.priority_alpha:
            values["rejected_priorities"] = self.buffer.rejected
        return values
