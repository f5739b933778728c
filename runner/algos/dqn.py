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

from runner.algos import dqn_wiring
from runner.algos.dqn_config import DQNConfig as DQNConfig
from runner.algos.experience import Experience
from runner.algos.exploration import epsilon
from runner.algos.noise import Normals
from runner.backends.backend import Backend
from runner.backends.steps import Apply, Network, Optimise, Step
from runner.envs.actions import Actions
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser
from runner.policies.distributions import ActionValues
from runner.policies.policy import Policy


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
    """The temporal-difference loss of DQN and double DQN (van Hasselt et al., 2016).

        a'     = argmax Q(s', .)
        target = R + discount Q_target(s', a')
        loss   = (Q(s, a) - target)^2 / 2, which grows linearly beyond `huber_limit`

    The first three arguments are network outputs, each `[sample, output]`:

        outputs   Q(s, .), from the online network
        later     Q_target(s', .), from the target network
        choosing  Q(s', .), from the online network in double DQN, and otherwise `later` again

    `actions` is `[sample, part]`, and `next_masks`, `[sample, choice]`, marks the legal actions at
    s'. The n-step `returns`, their `discounts` (0 after a termination) and the importance `weights`
    are `[sample]`. If an action has several parts, the target uses the mean of their Q-values.
    """
    next_actions = ActionValues(space, choosing, next_masks).likeliest()
    target_q = ActionValues(space, later).taken(next_actions).mean((1, 2))
    td_target = reward_scale * returns + discounts * target_q
    q = ActionValues(space, outputs).taken(actions)[..., 0]  # [sample, part]
    td_errors = q - td_target[:, None]
    clipped = td_errors.clamp(-huber_limit, huber_limit)
    return {
        "loss": (weights * (clipped * (td_errors - clipped / 2)).mean(1)).mean(),
        "q_value": q.mean(),
        "errors": td_errors.abs().mean(1),
    }


def project(odds: Tensor, atoms: Tensor, support: Tensor) -> Tensor:
    """C51's projection of a distribution onto the evenly spaced `support`, which is `[atom]`.

    The distribution gives the probabilities `odds` to the values `atoms`. Both are
    `[sample, atom]`, and so is the result. Each value is clamped to the support's range, and its
    probability is split between its two neighbours there. A value that is not finite gives NaN.
    """
    probs, last = odds, support.shape[0] - 1
    spacing = (support[-1] - support[0]) / last
    position = ((atoms - support[0]) / spacing).clamp(0, last)
    lower = position.nan_to_num(0).floor().clamp(max=last - 1)  # Both neighbours always exist.
    upper_share = position - lower + 0 * atoms  # 0 * inf is NaN, which the clamp would hide.
    index = lower.long()
    projected = probs.new_zeros(probs.shape[0], last + 1)
    projected = projected.scatter_add(1, index, probs * (1 - upper_share))
    return projected.scatter_add(1, index + 1, probs * upper_share)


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
    """The distributional loss of C51 (Bellemare et al., 2017).

        a'   = argmax mean Z(s', .)
        loss = KL(project(R + discount Z_target(s', a')) || Z(s, a))

    The arguments are those of `td_loss`, but the networks output a logit for each action and atom.
    """
    online = ActionValues(space, outputs)
    next_actions = ActionValues(space, choosing, next_masks).likeliest()
    next_probs = ActionValues(space, later).taken(next_actions).softmax(2).mean(1)  # [sample, atom]
    atoms = reward_scale * returns[:, None] + discounts[:, None] * online.support
    target = project(next_probs, atoms, online.support)[:, None]
    log_probs = online.taken(actions).log_softmax(2)  # [sample, part, atom]
    divergences = (target * (target.clamp(min=1e-12).log() - log_probs)).sum(2).mean(1)
    return {
        "loss": (weights * divergences).mean(),
        "q_value": (log_probs.exp() * online.support).sum(2).mean(),
        "errors": divergences,
    }


def advantages(q: ActionValues, actions: Tensor) -> Tensor:
    """Returns Q(s, a) - max Q(s, .) as `[sample]`, which is a mean over the action's parts.

    Advantage learning (Bellemare et al., 2016) adds a share of it to the target. That leaves the
    best action's value as it is, and widens its gap to the others by 1 / (1 - share).
    """
    parts = zip(q.values(), torch.split(actions, 1, 1), strict=True)
    return torch.cat([values.gather(1, taken) for values, taken in parts], 1).mean(1) - q.highest()


class DQN:
    """To add a term to the loss, edit `objective`, or override it in a subclass:

    def objective(self, online, target, observations, **batch):
        results = super().objective(online, target, observations, **batch)
        penalty = online(observations).square().mean()
        return results | {"loss": results["loss"] + 0.01 * penalty, "penalty": penalty}
    """

    Config = DQNConfig

    def __init__(self, config: DQNConfig, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config, self.policy = config, policy
        noisy_layers = dqn_wiring.build(self, envs, backend)  # sets the attributes listed below
        self.learn = backend.repeat(*self._gradient_step(noisy_layers))

    def update(self, index: int, progress: float) -> None:
        """Collects transitions and learns from replay. `progress` goes from 0 toward 1."""
        config = self.config
        warming_up = self.experience.warming_up(index)
        self.policy.exploration.fill_(1 if warming_up else epsilon(config, progress))
        self.optimiser.learning_rate.fill_(config.rate(progress))

        self.resample_noise(1)  # Noisy layers, if there are any, get new noise to act with.
        num_gradient_steps = self.experience.collect(index, progress)  # acts epsilon-greedily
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
            self.update_target,  # It takes effect once in `target_interval` gradient steps.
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
            if config.action_gap:
                gaps = advantages(ActionValues(space, target(observations)), batch["actions"])
                batch["returns"] = batch["returns"] + config.action_gap / config.reward_scale * gaps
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
    update_target: Apply
    optimiser: Optimiser
    normals: Normals  # the noisy layers' noise
    resample_noise: Callable[[int], None]
    steps_per_update: int  # env steps


class Rainbow(DQN):
    """Rainbow is DQN with every switch on. conf/algo/rainbow.yaml sets the switches."""

    Config = DQNConfig
