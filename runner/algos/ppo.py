"""Proximal policy optimisation (Schulman et al., 2017).

`gae` and `ppo_loss` have fused twins of the same names. Edit them freely: a run notices, says so,
and takes the Python.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from runner.algos.algorithm import Cost
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Apply, Collect, Gradient
from runner.envs.batch import Envs, Spaces
from runner.errors import InputError
from runner.optim.optimiser import Optimiser, OptimiserConfig
from runner.optim.schedules import Schedule, decay
from runner.policies.categorical import Categorical
from runner.policies.policy import Policy, Size
from runner.ranges import Count, Fraction, NonNegative, Positive


@dataclass(frozen=True)
class PPOConfig:
    horizon: Count
    minibatch_size: Count
    epochs: Count
    gamma: Fraction
    gae_lambda: Fraction
    normalise_advantages: bool
    reward_clip: Positive | None
    reward_scale: Positive
    clip: Positive
    value_weight: NonNegative
    entropy_weight: NonNegative
    entropy_schedule: Schedule
    learning_rate: NonNegative
    schedule: Schedule
    optimiser: OptimiserConfig

    def check(self, num_envs: int) -> None:
        if self.minibatch_size > (batch := num_envs * self.horizon):
            raise InputError(
                f"algo.minibatch_size={self.minibatch_size} is larger than the batch of {batch} "
                f"(env.num_envs={num_envs} times algo.horizon={self.horizon}). "
                f"Set it to {batch} or less, or raise one of those."
            )

    def cost(self, num_envs: int, spaces: Spaces, policy: Size) -> Cost:
        return Cost(
            memory=Rollout.memory(self.horizon, num_envs, spaces)
            + 16 * self.horizon * num_envs  # advantages, returns and the shuffled order
            + Backend.memory(policy, self.minibatch_size, num_envs),
            operations_per_step=2
            * (policy.forward + self.epochs * (policy.forward + policy.backward)),
        )


def gae(
    rewards: Tensor,
    values: Tensor,
    final_values: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    *,
    gamma: float,
    gae_lambda: float,
    reward_clip: float,
    reward_scale: float,
) -> dict[str, Tensor]:
    """Generalised advantage estimation over `[time, env]`; `values` has one time more.

        delta[t] = r[t] + gamma V[t+1] - V[t]
        A[t]     = delta[t] + gamma lambda A[t+1]

    The sum stops where an episode ends. V[t+1] is then 0 after a termination, and the final
    observation's value after a truncation.
    """
    rewards = rewards.clamp(-reward_clip, reward_clip) * reward_scale
    next_values = torch.where(truncated, final_values, values[1:]).masked_fill(terminated, 0)
    advantages = rewards + gamma * next_values - values[:-1]
    ended = terminated | truncated
    for t in reversed(range(len(rewards) - 1)):
        advantages[t].add_(advantages[t + 1].masked_fill(ended[t], 0), alpha=gamma * gae_lambda)

    returns = advantages + values[:-1]
    variance = advantages.var(correction=0)
    return {
        "advantages": advantages,
        "returns": returns,
        "mean": advantages.mean(),
        "variance": variance,
        "explained_variance": 1 - variance / (returns.var(correction=0) + 1e-12),
    }


def ppo_loss(
    logits: Tensor,
    values: Tensor,
    *,
    actions: Tensor,
    old_log_probs: Tensor,
    advantages: Tensor,
    returns: Tensor,
    clip: Tensor,
    value_weight: Tensor,
    entropy_weight: Tensor,
) -> dict[str, Tensor]:
    """The clipped objective; logits are `[sample, action]`, and the rest `[sample]` or scalars.

    loss = -min(r A, clip(r) A) + value_weight (V - R)^2 / 2 - entropy_weight H,  r = pi / pi_old
    """
    choice = Categorical(logits)
    log_ratio = choice.log_prob(actions) - old_log_probs
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
    value_loss = 0.5 * (values - returns).square().mean()
    entropy = choice.entropy().mean()
    return {
        "loss": policy_loss + value_weight * value_loss - entropy_weight * entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "kl": (ratio - 1 - log_ratio).mean(),
        "clip_fraction": (clipped != ratio).float().mean(),
    }


class PPO:
    Config = PPOConfig

    def __init__(self, config: PPOConfig, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config = config
        self.steps_per_update = config.horizon * envs.count
        self.optimiser = Optimiser(config.optimiser, policy, policy.hidden_matrices())
        self.rollout = rollout = Rollout.zeros(
            config.horizon, envs.count, envs.spaces, backend.device
        )
        observations = rollout.observations[:-1].flatten(0, 1)
        advantages, returns = torch.zeros_like(rollout.rewards), torch.zeros_like(rollout.rewards)
        mean, variance, self.explained_variance = (returns.new_zeros(()) for _ in range(3))
        self.coefficients = {
            name: returns.new_full((), getattr(config, name))
            for name in ("clip", "value_weight", "entropy_weight")
        }

        self.collect = backend.collect(Collect(policy, envs, rollout))
        self.estimate = backend.apply(
            Apply(
                gae,
                inputs={
                    name: getattr(rollout, name)
                    for name in ("rewards", "values", "final_values", "terminated", "truncated")
                },
                outputs={
                    "advantages": advantages,
                    "returns": returns,
                    "mean": mean,
                    "variance": variance,
                    "explained_variance": self.explained_variance,
                },
                settings={
                    "gamma": config.gamma,
                    "gae_lambda": config.gae_lambda,
                    "reward_clip": config.reward_clip or math.inf,
                    "reward_scale": config.reward_scale,
                },
                serial=True,
            )
        )
        self.normalise = backend.standardise(advantages, mean, variance)
        self.minibatches = backend.minibatches(config.horizon, envs, config.minibatch_size)
        columns = {
            "actions": rollout.actions.flatten(),
            "old_log_probs": rollout.log_probs.flatten(),
            "advantages": advantages.flatten(),
            "returns": returns.flatten(),
        }
        self.gradient = backend.gradient(
            Gradient(policy, ppo_loss, observations, columns, self.coefficients)
        )
        self.optimise = backend.optimise(self.optimiser)
        self.rescale = backend.rescale(policy.scaling, observations)

    def update(self, index: int, progress: float) -> None:
        config = self.config
        self.optimiser.learning_rate.fill_(config.learning_rate * decay(config.schedule, progress))
        self.coefficients["entropy_weight"].fill_(
            config.entropy_weight * decay(config.entropy_schedule, progress)
        )

        self.collect(index * config.horizon)
        self.estimate()
        if config.normalise_advantages:
            self.normalise()
        for epoch in range(config.epochs):
            for rows in self.minibatches(index * config.epochs + epoch):
                self.gradient(rows)
                self.optimise()
        self.rescale()  # last, so that the fit sees observations as the collecting policy did

    def diagnostics(self) -> dict[str, float]:
        return {
            "explained_variance": self.explained_variance.item(),
            "learning_rate": self.optimiser.learning_rate.item(),
        }

    def state(self) -> dict[str, Tensor]:
        return {f"optimiser.{name}": tensor for name, tensor in self.optimiser.state().items()}
