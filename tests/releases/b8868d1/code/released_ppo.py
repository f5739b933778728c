"""Proximal policy optimisation (Schulman et al., 2017).

`gae` and `ppo_loss` have fused twins of the same names. Edit them freely: a run notices, says so,
and takes the Python.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import torch
from torch import Tensor

from runner.algos.algorithm import Cost, Task, joined
from runner.algos.minibatches import Prioritised, Shuffled
from runner.algos.rewards import RewardNormaliser
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Apply, Collect, Gradient
from runner.envs.batch import Envs
from runner.errors import InputError
from runner.optim.optimiser import Optimiser, OptimiserConfig
from runner.optim.schedules import Schedule, decay
from runner.policies.distributions import Distribution
from runner.policies.policy import Policy
from runner.ranges import Count, Fraction, NonNegative, Positive, Range


@dataclass(frozen=True)
class PPOConfig:
    horizon: Count
    minibatch_size: Count
    epochs: Annotated[float, Range(0.001, 1e6)]
    kl_limit: Positive | None
    gamma: Fraction
    gae_lambda: Fraction
    normalise_advantages: bool
    vtrace: bool
    vtrace_rho_clip: Positive
    vtrace_c_clip: Positive
    priority_alpha: Annotated[float, Range(0, 2)]
    priority_beta: Fraction
    reward_clip: Positive | None
    reward_scale: Positive
    normalise_rewards: bool
    clip: Positive
    value_clip: Positive | None
    value_weight: NonNegative
    entropy_weight: NonNegative
    entropy_schedule: Schedule
    learning_rate: NonNegative
    schedule: Schedule
    optimiser: OptimiserConfig

    def check(self, task: Task, notice: Callable[[str], None]) -> None:
        size, horizon = self.minibatch_size, self.horizon
        if size > (batch := task.num_envs * horizon):
            raise InputError(
                f"algo.minibatch_size={size} is larger than the batch of {batch} "
                f"({task.num_envs} agents by env.num_envs, times algo.horizon={horizon}). "
                f"Set it to {batch} or less, or raise one of those."
            )
        if size % horizon and (task.policy.state or self.priority_alpha):
            reason = "a recurrent policy" if task.policy.state else "algo.priority_alpha"
            reason += f" needs whole segments of algo.horizon={horizon}"
            if size < horizon:
                raise InputError(f"algo.minibatch_size={size} is too small: {reason}. Raise it.")
            notice(f"algo.minibatch_size={size} becomes {size - size % horizon}: {reason}")

    def cost(self, task: Task) -> Cost:
        policy = task.policy
        return Cost(
            memory=Rollout.memory(self.horizon, task.num_envs, task.spaces, policy.state)
            + 28 * self.horizon * task.num_envs  # advantages, returns, and so on
            + Backend.memory(policy, self.minibatch_size, task.num_envs),
            operations_per_step=round(
                2 * (policy.forward + self.epochs * (policy.forward + policy.backward))
            ),
        )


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
    """Generalised advantage estimation over `[time, env]`; `values` has one time more.

        delta[t] = min(rho_clip, ratio[t]) (r[t] + gamma V[t+1] - V[t])
        A[t]     = delta[t] + gamma lambda min(c_clip, ratio[t]) A[t+1]

    The sum stops where an episode ends. V[t+1] is then 0 after a termination, and the final
    observation's value after a truncation. With ratios pi / pi_old other than 1, the returns are
    V-trace's targets (Espeholt et al., 2018).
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
    """The clipped objective; actions are `[sample, part]`, and the rest `[sample]` or scalars.

        loss = -min(r A, clip(r) A) + value_weight (V - R)^2 / 2 - entropy_weight H
        r    = pi / pi_old

    With `old_values`, a value gains nothing by moving further than `value_clip` from its old one.
    """
    log_ratio = choice.log_prob(actions) - old_log_probs
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    policy_loss = -torch.minimum(ratio * advantages, clipped * advantages)
    value_loss = 0.5 * (values - returns).square()
    if old_values is not None:
        held = values.clamp(old_values - value_clip, old_values + value_clip)
        value_loss = torch.maximum(value_loss, 0.5 * (held - returns).square())
    entropy = choice.entropy()
    loss = policy_loss + value_weight * value_loss - entropy_weight * entropy
    return {
        "loss": (loss if weights is None else weights * loss).mean(),
        "policy_loss": policy_loss.mean(),
        "value_loss": value_loss.mean(),
        "entropy": entropy.mean(),
        "kl": (ratio - 1 - log_ratio).mean(),
        "clip_fraction": (clipped != ratio).float().mean(),
        "ratios": ratio,
        "values": values,
    }


class PPO:
    """A subclass may replace `loss`, and give it more of the rollout by `columns`."""

    Config = PPOConfig
    loss = staticmethod(ppo_loss)

    def __init__(self, config: PPOConfig, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config, self.policy, self.backend = config, policy, backend
        self.steps_per_update = config.horizon * envs.count
        self.optimiser = Optimiser(config.optimiser, policy, policy.hidden_matrices())
        self.rollout = rollout = Rollout.zeros(
            config.horizon, envs.count, envs.spaces, backend.device, policy.state_size
        )
        self.advantages, self.returns = (torch.zeros_like(rollout.rewards) for _ in range(2))
        # V-trace goes by the latest values and ratios, which the fit writes back.
        self.values = rollout.values.clone() if config.vtrace else rollout.values
        self.ratios = torch.ones_like(rollout.rewards)
        scalar = partial(rollout.rewards.new_full, ())
        mean, variance, self.explained_variance, self.kl = (scalar(0) for _ in range(4))
        self.reward_scale, reward_clip = scalar(config.reward_scale), config.reward_clip or math.inf
        self.coefficients = {
            name: scalar(getattr(config, name) or 0)
            for name in ("clip", "value_clip", "value_weight", "entropy_weight")
        }

        self.collect = backend.collect(Collect(policy, envs, rollout))
        self.reward_normaliser = (
            RewardNormaliser(backend, rollout, config.gamma, reward_clip)
            if config.normalise_rewards
            else None
        )
        self.estimate = backend.apply(
            Apply(
                gae,
                inputs={
                    "rewards": rollout.rewards,
                    "values": self.values,
                    "final_values": rollout.final_values,
                    "terminated": rollout.terminated,
                    "truncated": rollout.truncated,
                    "ratios": self.ratios,
                    "reward_scale": self.reward_scale,
                },
                outputs={
                    "advantages": self.advantages,
                    "returns": self.returns,
                    "mean": mean,
                    "variance": variance,
                    "explained_variance": self.explained_variance,
                },
                settings={
                    "gamma": config.gamma,
                    "gae_lambda": config.gae_lambda,
                    "reward_clip": reward_clip,
                    "rho_clip": config.vtrace_rho_clip if config.vtrace else 1,
                    "c_clip": config.vtrace_c_clip if config.vtrace else 1,
                },
                serial=True,
            )
        )
        self.normalise = backend.standardise(self.advantages, mean, variance)
        size, alpha = config.minibatch_size, config.priority_alpha
        self.minibatch = (
            Prioritised(backend, envs, self.advantages, size, alpha, config.priority_beta)
            if alpha
            else Shuffled(backend, envs, config.horizon, size, segments=policy.state_size > 0)
        )
        weighted = alpha or envs.idle is not None
        self.weights = torch.ones_like(rollout.rewards) if weighted else None
        kept = {"kl": self.kl} if config.kl_limit else {}
        if config.vtrace:
            kept |= {"ratios": self.ratios.flatten(), "values": self.values[:-1].flatten()}
        columns = {name: column.flatten(0, 1) for name, column in self.columns().items()}
        samples = rollout.samples()
        self.gradient = backend.gradient(
            Gradient(policy, self.loss, samples, columns, self.coefficients, kept)
        )
        self.optimise = backend.optimise(self.optimiser)
        self.rescale = backend.rescale(policy.scaling, samples.observations)
        self.epochs = 0.0

    def columns(self) -> dict[str, Tensor]:
        """`[time, env, ...]` tensors, of which `loss` gets the minibatch's rows by these names."""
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

    def update(self, index: int, progress: float) -> None:
        config = self.config
        self.optimiser.learning_rate.fill_(config.learning_rate * decay(config.schedule, progress))
        self.coefficients["entropy_weight"].fill_(
            config.entropy_weight * decay(config.entropy_schedule, progress)
        )

        self.collect(index * config.horizon)
        if self.reward_normaliser:
            self.reward_scale.copy_(config.reward_scale * self.reward_normaliser())
        if self.weights is not None:  # so that an idle step's advantage is 0, and sways no mean
            self.rollout.values[:-1].masked_fill_(self.rollout.idle, 0)
        if config.vtrace:
            self.values.copy_(self.rollout.values)
            self.ratios.fill_(1)
        self.fit(index, progress)
        self.rescale()  # last, so that the fit sees observations as the collecting policy did

    def fit(self, index: int, progress: float) -> None:
        config, per_epoch = self.config, self.minibatch.per_epoch
        # A fraction of a minibatch is carried from update to update.
        before, after = (
            math.ceil(round(i * config.epochs * per_epoch, 6)) for i in (index, index + 1)
        )
        self.epochs = 0
        for count in range(after - before):
            if count == 0 or config.vtrace:
                self.estimate()
                if config.normalise_advantages:
                    self.normalise()
            epoch, number = divmod(count, per_epoch)
            rows = self.minibatch(index * math.ceil(config.epochs) + epoch, number, progress)
            if self.weights is not None:
                torch.mul(self.minibatch.weights, ~self.rollout.idle, out=self.weights)
            self.gradient(rows)
            if (
                config.kl_limit
                and count
                and self.backend.mean_over_ranks(self.kl) > config.kl_limit
            ):
                break
            self.optimise()
            self.epochs = (count + 1) / per_epoch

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
