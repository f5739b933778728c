"""Soft actor-critic, with automatic temperature (Haarnoja et al., 2018).

`critic_loss` and `actor_loss` are the equations, in plain torch. `SAC.update` is the algorithm:

    collect transitions into the replay buffer
    for each gradient step that is due:
        sample a minibatch, train the critics, update the target critics
        on every `policy_delay`th step, train the actor too

With `atoms` above 1, the critics learn distributions of returns, by `categorical_critic_loss`.
sac_config.py has the config, and sac_wiring.py builds the networks and binds the steps.
"""

import torch
from torch import Tensor

from runner.algos import sac_wiring
from runner.algos.dqn import project
from runner.algos.experience import Experience
from runner.algos.noise import Normals
from runner.algos.rewards import ReturnRange
from runner.algos.sac_config import SACConfig as SACConfig
from runner.backends.backend import Backend
from runner.backends.steps import Apply, Network, Optimise, Step
from runner.envs.actions import Actions
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser
from runner.policies.distributions import Squashed
from runner.policies.estimator import Critics
from runner.policies.policy import Policy


def squashed_sample(outputs: Tensor, noise: Tensor, *, space: Actions) -> dict[str, Tensor]:
    """Samples actions from a tanh-squashed Gaussian, by the reparameterisation trick.

    `outputs`, `[sample, 2 * part]`, holds the policy's log standard deviations and then its means.
    `noise` holds standard normals. It and the actions are `[sample, part]`, and the
    log-probabilities are `[sample]`.
    """
    actions, log_probs = Squashed(outputs).at(noise)
    return {"actions": actions, "log_probs": log_probs}


def critic_loss(
    values: Tensor,
    later: Tensor,
    log_probs: Tensor,
    log_temperature: Tensor,
    returns: Tensor,
    discounts: Tensor,
    weights: Tensor,
    *,
    reward_scale: float,
) -> dict[str, Tensor]:
    """The soft Bellman error of both critics, where a' is sampled from the policy at s'.

        target = R + discount (min Q_target(s', a') - temperature log pi(a' | s'))
        loss   = sum over the critics of (Q(s, a) - target)^2 / 2

    `values` holds the critics' Q(s, a), and `later` holds the target critics' Q_target(s', a').
    Both are `[sample, 2]`, and `log_temperature` is `[sample, 1]`. The `log_probs` of a', the
    n-step `returns`, their `discounts` and the importance `weights` are `[sample]`.
    """
    soft_values = later.amin(1) - log_temperature[:, 0].exp() * log_probs
    td_target = reward_scale * returns + discounts * soft_values
    td_errors = values - td_target[:, None]
    return {
        "loss": (weights * td_errors.square().sum(1) / 2).mean(),
        "q_value": values.mean(),
        "errors": td_errors.abs().mean(1),
    }


def categorical_critic_loss(
    logits: Tensor,
    target_logits: Tensor,
    log_probs: Tensor,
    log_temperature: Tensor,
    returns: Tensor,
    discounts: Tensor,
    weights: Tensor,
    *,
    reward_scale: float,
    support: Tensor,
) -> dict[str, Tensor]:
    """`critic_loss` for critics that predict a distribution Z of returns over `support`, as in C51.

        target = project(R + discount (Z_target(s', a') - temperature log pi(a' | s')))
        loss   = sum over the critics of KL(target || Z(s, a))

    Z_target is that of the target critic with the lower mean. The logits are `[sample, 2, atom]`.
    """
    next_probs = target_logits.softmax(2)
    next_q = (next_probs * support).sum(2)
    next_probs = torch.where(next_q[:, :1] < next_q[:, 1:], next_probs[:, 0], next_probs[:, 1])
    soft_values = support - log_temperature.exp() * log_probs[:, None]
    atoms = reward_scale * returns[:, None] + discounts[:, None] * soft_values
    target = project(next_probs, atoms, support)[:, None]
    predicted = logits.log_softmax(2)
    divergences = (target * (target.clamp(min=1e-12).log() - predicted)).sum(2)
    return {
        "loss": (weights * divergences.sum(1)).mean(),
        "q_value": (predicted.exp() * support).sum(2).mean(),
        "errors": divergences.mean(1),
    }


def actor_loss(
    values: Tensor, log_probs: Tensor, log_temperature: Tensor, *, target_entropy: float
) -> dict[str, Tensor]:
    """The loss of the policy plus that of the temperature, where a is sampled from the policy.

        policy loss      = temperature log pi(a | s) - min Q(s, a)
        temperature loss = -log(temperature) (log pi(a | s) + target_entropy)

    `values` holds the critics' Q(s, a), and is `[sample, 2]`. `log_probs` is `[sample]`, and
    `log_temperature` is `[sample, 1]`.
    """
    temperature = log_temperature[:, 0].detach().exp()
    entropy_deficit = log_probs.detach() + target_entropy
    policy_loss = temperature * log_probs - values.min(1).values
    loss = policy_loss - log_temperature[:, 0] * entropy_deficit
    return {
        "policy_loss": loss.mean(),
        "entropy": -log_probs.mean(),
        "temperature": temperature.mean(),
    }


class SAC:
    """To add a loss term, edit or override `critic_objective` or `actor_objective`:

    def actor_objective(self, policy, observations, **batch):
        results = super().actor_objective(policy=policy, observations=observations, **batch)
        penalty = policy(observations).square().mean()
        loss = results["policy_loss"] + 0.01 * penalty
        return results | {"policy_loss": loss, "penalty": penalty}
    """

    Config = SACConfig

    def __init__(self, config: SACConfig, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config, self.space = config, policy.spaces.actions
        gradients = sac_wiring.build(self, policy, envs, backend)  # sets the attributes below
        self.learn = backend.repeat(*self._cycle(*gradients))

    def update(self, index: int, progress: float) -> None:
        """Collects transitions and learns from replay. `progress` goes from 0 toward 1."""
        for optimiser in (self.critic_optimiser, self.actor_optimiser):
            optimiser.learning_rate.fill_(self.config.rate(progress))

        num_cycles = self.experience.collect(index, progress, self.config.policy_delay)
        if self.return_range:
            self.return_range.update()
        self.learn(num_cycles)

    def _cycle(self, critic_gradient: Step, actor_gradient: Step) -> list[Step]:
        """Lists the steps of one cycle in order. `self.learn(n)` runs the list `n` times."""
        train_critics = [
            self.experience.sample,  # Sample a minibatch from the replay buffer.
            self.normals.draw,  # Draw the `noise` for both objectives.
            critic_gradient,  # Compute `self.critic_objective` and its gradient.
            Optimise(self.critic_optimiser),
            *self.experience.prioritise,  # With prioritised replay, the errors become priorities.
            self.update_target,  # Move the target critics toward the critics (Polyak averaging).
        ]
        train_actor = [
            actor_gradient,  # Compute `self.actor_objective` and its gradient.
            Optimise(self.actor_optimiser),
        ]
        return train_critics * self.config.policy_delay + train_actor

    def critic_objective(
        self,
        policy: Network,
        critics: Network,
        target: Network,
        temperature: Network,
        observations: Tensor,
        actions: Tensor,
        next_observations: Tensor,
        noise: Tensor,
        **batch: Tensor,
    ) -> dict[str, Tensor]:
        """Runs the networks on a minibatch `[sample, ...]`, and returns the critics' loss."""
        extras, target_extras = dict[str, Tensor](), dict[str, Tensor]()
        with torch.no_grad():
            next_sample = squashed_sample(policy(next_observations), noise, space=self.space)
            target_q = target(next_observations, next_sample["actions"], extras=target_extras)
            log_temperature = temperature(observations)
        q = critics(observations, actions, extras=extras)
        soft = (next_sample["log_probs"], log_temperature)
        scale = self.config.reward_scale
        if self.config.atoms > 1:
            logits = (extras["logits"], target_extras["logits"])
            return categorical_critic_loss(
                *logits, *soft, **batch, reward_scale=scale, support=self.support
            )
        return critic_loss(q, target_q, *soft, **batch, reward_scale=scale)

    def actor_objective(
        self,
        policy: Network,
        critics: Network,
        temperature: Network,
        observations: Tensor,
        noise: Tensor,
    ) -> dict[str, Tensor]:
        """Samples new actions for `observations`, and returns their `actor_loss`."""
        sample = squashed_sample(policy(observations), noise, space=self.space)
        return actor_loss(
            critics(observations, sample["actions"]),
            sample["log_probs"],
            temperature(observations),
            target_entropy=self.config.entropy_target(self.space.parts),
        )

    def diagnostics(self) -> dict[str, float]:
        return self.experience.diagnostics() | {
            "learning_rate": self.critic_optimiser.learning_rate.item(),
            "updates": self.critic_optimiser.steps.item(),
        }

    def restart_episodes(self) -> None:
        self.experience.buffer.end_episodes()
        if self.return_range:
            self.return_range.state["returns"].zero_()

    def state(self) -> dict[str, Tensor]:
        return sac_wiring.state(self)

    experience: Experience  # the envs and the replay buffer
    critics: Critics  # both Q-networks
    support: Tensor  # the return that each atom of a categorical critic stands for
    return_range: ReturnRange | None  # scales the minibatch's `returns`
    update_target: Apply
    critic_optimiser: Optimiser
    actor_optimiser: Optimiser  # trains the policy, and the temperature if that is learnt
    normals: Normals  # the noise of the reparameterisation trick
    steps_per_update: int  # env steps
