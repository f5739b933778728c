"""DQN (Mnih et al., 2015), with a switch for each part of Rainbow (Hessel et al., 2018).

`td_loss` and `c51_loss` are the equations, in plain torch. `DQN.update` is the algorithm:

    collect transitions into the replay buffer
    for each gradient step that is due:
        sample a minibatch, differentiate the loss, step the optimiser, update the target network

dqn_config.py has the config, and dqn_wiring.py builds the networks and binds the steps.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from runner.algos import dqn_config, dqn_wiring, moved_names
from runner.algos.dqn_config import DQNConfig as DQNConfig
from runner.algos.experience import Experience
from runner.algos.noise import Normals
from runner.algos.noisy import Spread
from runner.backends import steps
from runner.backends.backend import Backend
from runner.backends.steps import Apply, Network, Optimise, Step, head
from runner.envs.actions import Actions
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser
from runner.policies.choices import ActionValues
from runner.policies.policy import Policy


@head
def td_loss(
    outputs: Tensor,
    later: Tensor,
    choosing: Tensor,
    actions: Tensor,
    returns: Tensor,
    discounts: Tensor,
    next_masks: Tensor,
    weights: Tensor,
    *,
    space: Actions,
    reward_scale: float,
    huber_limit: float,
) -> dict[str, Tensor]:
    """Of the outputs for a sample, the target's for what followed, and those that choose there.

        target = R + discount Q_later(s', argmax Q_choosing(s', a)),    loss = (Q - target)^2 / 2

    Past `huber_limit` the loss grows linearly. With several parts, Q_later is their mean.
    """
    best = ActionValues(space, choosing, next_masks).likeliest()
    target = reward_scale * returns + discounts * ActionValues(space, later).taken(best).mean(
        (1, 2)
    )
    values = ActionValues(space, outputs).taken(actions)[..., 0]
    misses = values - target[:, None]
    held = misses.clamp(-huber_limit, huber_limit)
    return {
        "loss": (weights * (held * (misses - held / 2)).mean(1)).mean(),
        "q_value": values.mean(),
        "errors": misses.abs().mean(1),
    }


def project(odds: Tensor, atoms: Tensor, support: Tensor) -> Tensor:
    """Shares the `odds` of each of `atoms`, `[sample, atom]`, among the nearest of `support`."""
    atoms, gap = atoms.clamp(support[0], support[-1]), support[1] - support[0]
    shares = (1 - (atoms[:, :, None] - support).abs() / gap).clamp(min=0)
    return (odds[:, :, None] * shares).sum(1)


@head
def c51_loss(
    outputs: Tensor,
    later: Tensor,
    choosing: Tensor,
    actions: Tensor,
    returns: Tensor,
    discounts: Tensor,
    next_masks: Tensor,
    weights: Tensor,
    *,
    space: Actions,
    reward_scale: float,
) -> dict[str, Tensor]:
    """As `td_loss`, for distributions of the value (Bellemare et al., 2017).

    loss = KL(project(R + discount Z_later(s', best)) || Z(s, a))
    """
    now, best = ActionValues(space, outputs), ActionValues(space, choosing, next_masks).likeliest()
    odds = ActionValues(space, later).taken(best).softmax(2).mean(1)
    atoms = reward_scale * returns[:, None] + discounts[:, None] * now.support
    target = project(odds, atoms, now.support)[:, None]
    log_odds = now.taken(actions).log_softmax(2)
    divergences = (target * (target.clamp(min=1e-12).log() - log_odds)).sum(2).mean(1)
    return {
        "loss": (weights * divergences).mean(),
        "q_value": (log_odds.exp() * now.support).sum(2).mean(),
        "errors": divergences,
    }


class DQN:
    """A subclass may replace `objective`."""

    Config = DQNConfig

    def __init__(self, config: DQNConfig, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config, self.policy = config, policy
        noisy_layers = dqn_wiring.build(self, envs, backend)  # sets the attributes at the end
        self.learn = backend.repeat(*self._gradient_step(noisy_layers))

    def update(self, index: int, progress: float) -> None:
        """Collects transitions and learns from replay. `progress` goes from 0 toward 1."""
        config = self.config
        start, end = config.exploration_start, config.exploration_end
        left = max(0, 1 - progress / config.exploration_share) if config.exploration_share else 0
        epsilon = 1 if self.experience.warming_up(index) else end + left * (start - end)
        self.policy.exploration.fill_(epsilon)
        self.optimiser.learning_rate.fill_(config.rate(progress))

        self.shake(1)  # Noisy layers, if there are any, get new noise to act with.
        num_gradient_steps = self.experience.play(index, progress)  # collect, epsilon-greedily
        self.learn(num_gradient_steps)

    def _gradient_step(self, noisy_layers: dqn_wiring.NoisyLayerSteps) -> list[Step]:
        """Lists one gradient step in order. `self.learn(n)` runs the list `n` times."""
        return [
            self.experience.sample,  # Sample a minibatch from the replay buffer.
            *noisy_layers.resample_online,
            *noisy_layers.resample_target,
            dqn_wiring.gradient(self),  # Compute `self.objective` and its gradient.
            *noisy_layers.backward,
            Optimise(self.optimiser),
            *self.experience.prioritise,  # With prioritised replay, the errors become priorities.
            self.follow,  # Update the target network, once in `target_interval` steps.
        ]

    def objective(
        self,
        online: Network,
        target: Network,
        observations: Tensor,
        next_observations: Tensor,
        **batch: Tensor,
    ) -> dict[str, Tensor]:
        """Runs the networks on a minibatch `[sample, feature]`, and returns the loss's results."""
        config, space = self.config, self.policy.spaces.actions
        with torch.no_grad():
            target_q = target(next_observations)
            next_q = online(next_observations) if config.double else target_q
        q, scale = online(observations), config.reward_scale
        if config.loss == "c51":
            return c51_loss(q, target_q, next_q, **batch, space=space, reward_scale=scale)
        limit = 1 if config.loss == "huber" else math.inf
        return td_loss(
            q, target_q, next_q, **batch, space=space, reward_scale=scale, huber_limit=limit
        )

    def diagnostics(self) -> dict[str, float]:
        return self.experience.diagnostics() | {
            "exploration": self.policy.exploration.item(),
            "learning_rate": self.optimiser.learning_rate.item(),
            "updates": self.optimiser.steps.item(),
        }

    def restart_episodes(self) -> None:
        self.experience.buffer.end_episodes()

    def state(self) -> dict[str, Tensor]:
        return dqn_wiring.state(self)

    experience: Experience  # the envs and the replay buffer
    online: Policy  # the network that acts and learns
    target: Policy
    follow: Apply  # the target network's update
    optimiser: Optimiser
    learning: Spread  # what the optimiser trains: the policy, and its noisy layers' deviations
    normals: Normals  # the noisy layers' noise
    shake: Callable[[int], None]  # resamples the online network's noise
    steps_per_update: int  # env steps


class Rainbow(DQN):
    """Rainbow is DQN with every switch on. conf/algo/rainbow.yaml sets the switches."""

    Config = DQNConfig


__getattr__ = moved_names.look_in(dqn_config, dqn_wiring, steps)
