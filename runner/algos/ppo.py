"""Proximal policy optimisation (Schulman et al., 2017).

`gae` and `ppo_loss` are the equations, in plain torch. `PPO.update` is the algorithm:

    collect a rollout
    compute its advantages with `gae`
    for each epoch, for each minibatch: take a gradient step on `ppo_loss`

ppo_config.py has the config, and ppo_wiring.py binds the steps to their tensors.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from runner.algos import ppo_wiring
from runner.algos.algorithm import joined
from runner.algos.minibatches import Prioritised, Shuffled, minibatches_due
from runner.algos.ppo_config import PPOConfig as PPOConfig
from runner.algos.rewards import RewardNormaliser
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser
from runner.optim.schedules import decay
from runner.policies.distributions import Distribution
from runner.policies.policy import Policy


def gae(
    rewards: Tensor,
    values: Tensor,
    final_values: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    ratios: Tensor,
    reward_scale: Tensor,
    *,
    gamma: float,
    gae_lambda: float,
    reward_clip: float,
    rho_clip: float,
    c_clip: float,
) -> dict[str, Tensor]:
    """Generalised advantage estimation (Schulman et al., 2016).

        delta[t] = min(rho_clip, ratio[t]) (r[t] + gamma V[t+1] - V[t])
        A[t]     = delta[t] + gamma lambda min(c_clip, ratio[t]) A[t+1]

    `values` is `[time + 1, env]`, `reward_scale` is a scalar, and the rest are `[time, env]`.
    The sum stops where an episode ends. V[t+1] is then 0 after a termination, and `final_values[t]`
    after a truncation. In plain PPO, the ratios and both of their clips are 1. With the ratios
    pi / pi_old, the returns are V-trace's targets (Espeholt et al., 2018).

    Unless you edit this function, a hand-written kernel runs in its place.
    """
    rewards = rewards.clamp(-reward_clip, reward_clip) * reward_scale
    next_values = torch.where(truncated, final_values, values[1:]).masked_fill(terminated, 0)
    advantages = ratios.clamp(max=rho_clip) * (rewards + gamma * next_values - values[:-1])
    traces, ended = gamma * gae_lambda * ratios.clamp(max=c_clip), terminated | truncated
    for t in reversed(range(len(rewards) - 1)):
        advantages[t].addcmul_(traces[t], advantages[t + 1].masked_fill(ended[t], 0))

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
    choice: Distribution,
    values: Tensor,
    *,
    actions: Tensor,
    old_log_probs: Tensor,
    advantages: Tensor,
    returns: Tensor,
    old_values: Tensor | None = None,
    weights: Tensor | None = None,
    clip: Tensor,
    value_clip: Tensor,
    value_weight: Tensor,
    entropy_weight: Tensor,
) -> dict[str, Tensor]:
    """PPO's clipped surrogate loss, with the value loss and the entropy bonus.

        loss = -min(r A, clip(r) A) + value_weight (V - R)^2 / 2 - entropy_weight H
        r    = pi / pi_old

    `choice` is the policy's action distribution, and `values` are its value estimates. `actions`
    is `[sample, part]`, the clips and `*_weight` are scalars, and the rest are `[sample]`.
    If `old_values` is given, the value loss is clipped too. "loss" is minimised, every scalar
    result is logged, and V-trace reads "ratios" and "values".
    """
    log_ratio = choice.log_prob(actions) - old_log_probs
    ratio = log_ratio.exp()
    clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
    policy_loss = -torch.minimum(ratio * advantages, clipped_ratio * advantages)
    value_loss = 0.5 * (values - returns).square()
    if old_values is not None:
        clipped_values = values.clamp(old_values - value_clip, old_values + value_clip)
        value_loss = torch.maximum(value_loss, 0.5 * (clipped_values - returns).square())
    entropy = choice.entropy()
    loss = policy_loss + value_weight * value_loss - entropy_weight * entropy
    return {
        "loss": (loss if weights is None else weights * loss).mean(),
        "policy_loss": policy_loss.mean(),
        "value_loss": value_loss.mean(),
        "entropy": entropy.mean(),
        "kl": (ratio - 1 - log_ratio).mean(),
        "clip_fraction": (clipped_ratio != ratio).float().mean(),
        "ratios": ratio,
        "values": values,
    }


class PPO:
    """To add a term to the loss, edit `ppo_loss`, or override `loss` in a subclass:

        def loss(self, choice, values, **batch):
            results = ppo_loss(choice, values, **batch)
            penalty = choice.outputs.square().mean()
            return results | {"loss": results["loss"] + 0.01 * penalty, "penalty": penalty}

    If the term needs more of the rollout, such as the rewards, add that tensor to `columns`.
    To pass a config key to the loss as an argument, add its name to `loss_settings`.
    """

    Config = PPOConfig
    loss = staticmethod(ppo_loss)
    loss_settings: tuple[str, ...] = ("clip", "value_clip", "value_weight", "entropy_weight")

    def __init__(self, config: PPOConfig, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config, self.policy, self.backend = config, policy, backend
        ppo_wiring.build(self, envs, gae)  # sets the attributes listed below

    def update(self, index: int, progress: float) -> None:
        """Collects a rollout and learns from it. `progress` goes from 0 toward 1 over the run."""
        config = self.config
        self.optimiser.learning_rate.fill_(config.learning_rate * decay(config.schedule, progress))
        self.coefficients["entropy_weight"].fill_(
            config.entropy_weight * decay(config.entropy_schedule, progress)
        )

        # The rollout: the policy takes `horizon` steps in every env.
        self.collect(index * config.horizon)
        if self.reward_normaliser:
            self.reward_scale.copy_(config.reward_scale * self.reward_normaliser())
        if self.weights is not None:  # A step in which an agent did not act gets advantage 0.
            self.rollout.values[:-1].masked_fill_(self.rollout.idle, 0)
        if config.vtrace:
            self.values.copy_(self.rollout.values)
            self.ratios.fill_(1)

        self.fit(index, progress)
        self.rescale()  # This is last, so that `fit` scales observations as `collect` did.

    def fit(self, index: int, progress: float) -> None:
        """Computes the advantages, and takes one gradient step on each minibatch of each epoch."""
        config, per_epoch = self.config, self.minibatch.per_epoch
        num_minibatches = minibatches_due(index, config.epochs, per_epoch)
        first_epoch = index * math.ceil(config.epochs)  # Each epoch of a run has its own shuffle.
        self.epochs = steps = 0
        if num_minibatches:
            self._compute_advantages()

        for epoch in range(math.ceil(num_minibatches / per_epoch)):
            # If `config.epochs` is not a whole number, the last epoch stops early.
            for minibatch in range(min(per_epoch, num_minibatches - steps)):
                if config.vtrace and steps:  # V-trace uses the latest values and ratios.
                    self._compute_advantages()
                indices = self.minibatch(first_epoch + epoch, minibatch, progress)
                if self.weights is not None:
                    torch.mul(self.minibatch.weights, ~self.rollout.idle, out=self.weights)

                self.gradient(indices)  # the forward pass, `self.loss` and the backward pass
                if steps and self._exceeds_kl_limit():
                    return
                self.optimise()  # gradient clipping and the optimiser step
                steps += 1
                self.epochs = steps / per_epoch

    def _compute_advantages(self) -> None:
        self.estimate()  # `gae` fills `self.advantages` and `self.returns`.
        if self.config.normalise_advantages:
            self.normalise()

    def _exceeds_kl_limit(self) -> bool:
        limit = self.config.kl_limit
        return limit is not None and self.backend.mean_over_ranks(self.kl) > limit

    def columns(self) -> dict[str, Tensor]:
        """Returns `[time, env, ...]` tensors. `loss` gets a minibatch of each, by these names."""
        columns = {
            "old_log_probs": self.rollout.log_probs,
            "advantages": self.advantages,
            "returns": self.returns,
        }
        if self.config.value_clip:
            columns["old_values"] = self.rollout.values[:-1]
        if self.weights is not None:
            columns["weights"] = self.weights
        return columns

    def diagnostics(self) -> dict[str, float]:
        return {
            "explained_variance": self.explained_variance.item(),
            "learning_rate": self.optimiser.learning_rate.item(),
            "epochs": self.epochs,
        }

    def state(self) -> dict[str, Tensor]:
        parts = {"optimiser": self.optimiser.state(), "rollout": {"states": self.rollout.states}}
        if self.reward_normaliser:
            parts["rewards"] = self.reward_normaliser.state
        return joined(**parts)

    def restart_episodes(self) -> None:
        self.rollout.states.zero_()
        if self.reward_normaliser:
            self.reward_normaliser.state["returns"].zero_()

    # The steps, which read and write the tensors below in place.
    collect: Callable[[int], None]  # takes the number of steps that each env has made so far
    estimate: Callable[[], None]  # runs `gae`
    normalise: Callable[[], None]  # standardises the advantages
    minibatch: Shuffled | Prioritised  # returns indices into `[time * env]`
    gradient: Callable[[Tensor], None]
    optimise: Callable[[], None]
    rescale: Callable[[], None]  # updates the running mean and variance of the observations
    reward_normaliser: RewardNormaliser | None

    rollout: Rollout
    advantages: Tensor  # [time, env]
    returns: Tensor  # [time, env]
    values: Tensor  # [time + 1, env]; with V-trace, `gradient` writes the latest ones here
    ratios: Tensor  # [time, env]; likewise, and otherwise all 1
    weights: Tensor | None  # [time, env] importance weights; 0 where an agent did not act
    coefficients: dict[str, Tensor]  # the scalar arguments of `loss`
    reward_scale: Tensor
    kl: Tensor  # of the latest minibatch, if there is a `kl_limit`
    explained_variance: Tensor
    optimiser: Optimiser
    steps_per_update: int  # env steps
    epochs: float  # of the latest update
