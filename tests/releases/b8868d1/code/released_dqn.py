"""DQN (Mnih et al., 2015), with a switch for each part of Rainbow (Hessel et al., 2018).

Edit the objective or its heads freely: a run notices, says so, and takes the Python.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor

from runner.algos.algorithm import Cost, Task, joined
from runner.algos.copies import copy_of, lag
from runner.algos.experience import Experience, OffPolicyConfig
from runner.algos.noise import Normals
from runner.algos.noisy import Noisy, Spread
from runner.backends.backend import Backend
from runner.backends.steps import Apply, Differentiate, Network, Optimise, head
from runner.envs.actions import Actions, Readout
from runner.envs.batch import Envs, Spaces
from runner.errors import InputError
from runner.optim.optimiser import Optimiser
from runner.policies.choices import ActionValues
from runner.policies.policy import Policy
from runner.ranges import Fraction, Number, Positive, Range


@dataclass(frozen=True)
class DQNConfig(OffPolicyConfig):
    double: bool
    duelling: bool
    noisy: bool
    noisy_deviation: Positive
    loss: Literal["mse", "huber", "c51"]
    atoms: Annotated[int, Range(2, 256)]
    value_low: Number
    value_high: Number
    exploration_start: Fraction
    exploration_end: Fraction
    exploration_share: Fraction

    def readout(self, spaces: Spaces) -> Readout:
        if not spaces.actions.choices:
            raise InputError(
                "DQN and Rainbow need discrete actions, and this env's are continuous. "
                "Use algo=sac or algo=ppo."
            )
        if self.loss != "c51":
            return Readout("values", self.duelling)
        if self.value_low >= self.value_high:
            raise InputError(
                f"algo.value_low={self.value_low:g} must be below "
                f"algo.value_high={self.value_high:g}."
            )
        return Readout("values", self.duelling, self.atoms, self.value_low, self.value_high)

    def cost(self, task: Task) -> Cost:
        policy = task.policy
        return self.cost_of(task, policy, (2 + self.double) * policy.forward + policy.backward)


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
        self.learning = learning = Spread(policy, config.noisy_deviation * config.noisy)
        lagging = copy_of(learning)
        self.optimiser = Optimiser(config.optimiser, learning, policy.hidden_matrices())
        self.follow = lag(lagging, self.optimiser, config.target_share, config.target_interval)
        self.normals = Normals(2 * sum(learning.sides), envs.seed, backend)
        online, target = learning.policy, lagging.policy
        shake_online: list[Apply] = []
        shake_target: list[Apply] = []
        by_deviations: list[Apply] = []
        if config.noisy:
            first, second = map(Noisy, (learning, lagging), self.normals.values.chunk(2))
            online, target, by_deviations = first.policy, second.policy, first.back
            shake_online, shake_target = [self.normals.draw, *first.perturb], second.perturb
        self.online, self.target = online, target
        self.shake = backend.repeat(*shake_online)

        self.experience = experience = Experience(config, online, envs, backend)
        self.steps_per_update = experience.steps
        networks = {"online": online, "target": target}
        self.learn = backend.repeat(
            experience.sample,
            *shake_online,
            *shake_target,
            Differentiate(
                self.objective,
                networks,
                ["online"],
                experience.batch,
                {"errors": experience.errors},
            ),
            *by_deviations,
            Optimise(self.optimiser),
            *experience.prioritise,
            self.follow,
        )

    def objective(
        self,
        online: Network,
        target: Network,
        observations: Tensor,
        next_observations: Tensor,
        **batch: Tensor,
    ) -> dict[str, Tensor]:
        config, space = self.config, self.policy.spaces.actions
        with torch.no_grad():
            later = target(next_observations)
            choosing = online(next_observations) if config.double else later
        outputs, scale = (online(observations), later, choosing), config.reward_scale
        if config.loss == "c51":
            return c51_loss(*outputs, **batch, space=space, reward_scale=scale)
        limit = 1 if config.loss == "huber" else math.inf
        return td_loss(*outputs, **batch, space=space, reward_scale=scale, huber_limit=limit)

    def update(self, index: int, progress: float) -> None:
        config = self.config
        left = max(0, 1 - progress / config.exploration_share) if config.exploration_share else 0
        chance = config.exploration_end + left * (config.exploration_start - config.exploration_end)
        self.policy.exploration.fill_(1 if self.experience.warming_up(index) else chance)
        self.optimiser.learning_rate.fill_(config.rate(progress))
        self.shake(1)
        self.learn(self.experience.play(index, progress))

    def diagnostics(self) -> dict[str, float]:
        return self.experience.diagnostics() | {
            "exploration": self.policy.exploration.item(),
            "learning_rate": self.optimiser.learning_rate.item(),
            "updates": self.optimiser.steps.item(),
        }

    def restart_episodes(self) -> None:
        self.experience.buffer.end_episodes()

    def state(self) -> dict[str, Tensor]:
        return {
            "weights": self.optimiser.flat.parameters,  # with the deviations
            "target": self.follow.inputs["target"],
            "noise": self.normals.key,
        } | joined(optimiser=self.optimiser.state(), replay=self.experience.buffer.state())


class Rainbow(DQN):
    """DQN under its other name. conf/algo/rainbow.yaml sets the switches."""

    Config = DQNConfig
