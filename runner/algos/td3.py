"""TD3, the twin delayed deep deterministic policy gradient (Fujimoto et al., 2018).

`smoothed`, `critic_loss` and `actor_loss` are the equations, in plain torch. `TD3.update` is the
algorithm:

    collect transitions into the replay buffer, with Gaussian noise on the actions
    for each gradient step that is due:
        sample a minibatch, train the critics
        on every `policy_delay`th step, train the actor, and update both target networks

td3_config.py has the config, and td3_wiring.py builds the networks and binds the steps.
"""

import torch
from torch import Tensor

from runner.algos import td3_wiring
from runner.algos.experience import Experience
from runner.algos.noise import Normals
from runner.algos.td3_config import TD3Config as TD3Config
from runner.backends.backend import Backend
from runner.backends.steps import Apply, Network, Optimise, Step
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser
from runner.policies.estimator import Critics
from runner.policies.policy import Policy


def smoothed(actions: Tensor, noise: Tensor, *, std: float, clip: float) -> Tensor:
    """Target policy smoothing: a' = clip(a + clip(std noise, -clip, clip), -1, 1).

    `noise` holds standard normals. It and the actions are `[sample, part]`.
    """
    return (actions + (std * noise).clamp(-clip, clip)).clamp(-1, 1)


def critic_loss(
    q: Tensor,
    target_q: Tensor,
    returns: Tensor,
    discounts: Tensor,
    weights: Tensor,
    *,
    reward_scale: float,
) -> dict[str, Tensor]:
    """Clipped double Q-learning, where a' is the target actor's smoothed action at s'.

        target = R + discount min Q_target(s', a')
        loss   = sum over the critics of (Q(s, a) - target)^2 / 2

    `q` holds the critics' Q(s, a), and `target_q` the target critics' Q_target(s', a'). Both are
    `[sample, 2]`. The n-step `returns`, their `discounts` and the importance `weights` are
    `[sample]`.
    """
    td_target = reward_scale * returns + discounts * target_q.amin(1)
    td_errors = q - td_target[:, None]
    return {
        "loss": (weights * td_errors.square().sum(1) / 2).mean(),
        "q_value": q.mean(),
        "errors": td_errors.abs().mean(1),
    }


def actor_loss(q: Tensor) -> dict[str, Tensor]:
    """The deterministic policy gradient, through the first critic: loss = -Q_1(s, pi(s)).

    `q` holds the critics' Q(s, pi(s)), and is `[sample, 2]`.
    """
    return {"policy_loss": -q[:, 0].mean()}


class TD3:
    """To add a loss term, edit or override `critic_objective` or `actor_objective`:

    def actor_objective(self, policy, critics, observations):
        results = super().actor_objective(policy, critics, observations)
        penalty = policy(observations).square().mean()
        return {"policy_loss": results["policy_loss"] + 0.01 * penalty, "penalty": penalty}
    """

    Config = TD3Config

    def __init__(self, config: TD3Config, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config, self.policy = config, policy
        gradients = td3_wiring.build(self, envs, backend)  # sets the attributes listed below
        self.learn = backend.repeat(*self._cycle(*gradients))

    def update(self, index: int, progress: float) -> None:
        """Collects transitions and learns from replay. `progress` goes from 0 toward 1."""
        for optimiser in (self.critic_optimiser, self.actor_optimiser):
            optimiser.learning_rate.fill_(self.config.rate(progress))
        # Until the first gradient step, all actions are uniformly random.
        self.policy.exploration.fill_(1 if self.experience.warming_up(index) else 0)
        self.policy.action_noise.fill_(self.config.exploration_noise)

        num_cycles = self.experience.collect(index, progress, self.config.policy_delay)
        self.learn(num_cycles)

    def _cycle(self, critic_gradient: Step, actor_gradient: Step) -> list[Step]:
        """Lists the steps of one cycle in order. `self.learn(n)` runs the list `n` times."""
        train_critics = [
            self.experience.sample,  # Sample a minibatch from the replay buffer.
            self.normals.draw,  # Draw the `noise` for target policy smoothing.
            critic_gradient,  # Compute `self.critic_objective` and its gradient.
            Optimise(self.critic_optimiser),
            *self.experience.prioritise,  # With prioritised replay, the errors become priorities.
        ]
        train_actor = [
            actor_gradient,  # Compute `self.actor_objective` and its gradient.
            Optimise(self.actor_optimiser),
            self.update_target_policy,  # Move each target network toward its online network.
            self.update_target_critics,
        ]
        return train_critics * self.config.policy_delay + train_actor

    def critic_objective(
        self,
        critics: Network,
        target_policy: Network,
        target_critics: Network,
        observations: Tensor,
        actions: Tensor,
        next_observations: Tensor,
        noise: Tensor,
        **batch: Tensor,
    ) -> dict[str, Tensor]:
        """Runs the networks on a minibatch `[sample, ...]`, and returns `critic_loss`."""
        config = self.config
        with torch.no_grad():
            greedy = target_policy(next_observations).tanh()
            next_actions = smoothed(
                greedy, noise, std=config.target_noise, clip=config.target_noise_clip
            )
            target_q = target_critics(next_observations, next_actions)
        q = critics(observations, actions)
        return critic_loss(q, target_q, **batch, reward_scale=config.reward_scale)

    def actor_objective(
        self, policy: Network, critics: Network, observations: Tensor
    ) -> dict[str, Tensor]:
        """Computes the policy's actions for `observations`, and returns their `actor_loss`."""
        return actor_loss(critics(observations, policy(observations).tanh()))

    def diagnostics(self) -> dict[str, float]:
        return self.experience.diagnostics() | {
            "learning_rate": self.critic_optimiser.learning_rate.item(),
            "updates": self.critic_optimiser.steps.item(),
        }

    def restart_episodes(self) -> None:
        self.experience.buffer.end_episodes()

    def state(self) -> dict[str, Tensor]:
        return td3_wiring.state(self)

    experience: Experience  # the envs and the replay buffer
    critics: Critics  # both Q-networks
    update_target_policy: Apply
    update_target_critics: Apply
    critic_optimiser: Optimiser
    actor_optimiser: Optimiser
    normals: Normals  # the noise of target policy smoothing
    steps_per_update: int  # env steps
