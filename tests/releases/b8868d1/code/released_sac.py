"""Soft actor-critic, with automatic temperature (Haarnoja et al., 2018).

Edit the objectives or their heads freely: a run notices, says so, and takes the Python.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from runner.algos.algorithm import Cost, Task, joined
from runner.algos.copies import copy_of, lag
from runner.algos.experience import Experience, OffPolicyConfig
from runner.algos.noise import Normals
from runner.backends.backend import Backend
from runner.backends.steps import Differentiate, Network, Optimise, head
from runner.envs.actions import Actions, Readout
from runner.envs.batch import Envs, Spaces
from runner.errors import InputError
from runner.optim.optimiser import Optimiser
from runner.policies.choices import Squashed
from runner.policies.estimator import Critics, Estimator
from runner.policies.layers import Constants
from runner.policies.mlp import MLPConfig
from runner.policies.policy import Policy
from runner.policies.size import Size
from runner.ranges import Count, Number, Positive, Range


@dataclass(frozen=True)
class SACConfig(OffPolicyConfig):
    critic_hidden_size: Count
    critic_num_layers: Annotated[int, Range(1, 1000)]
    temperature: Positive
    learn_temperature: bool
    target_entropy: Literal["auto"] | Number

    @property
    def critic(self) -> MLPConfig:
        return MLPConfig(self.critic_hidden_size, self.critic_num_layers, "relu", False, 0)

    def readout(self, spaces: Spaces) -> Readout:
        actions = spaces.actions
        if actions.choices:
            raise InputError(
                "SAC needs continuous actions, and this env's are discrete. "
                "Use algo=dqn, algo=rainbow or algo=ppo."
            )
        if not all(map(math.isfinite, actions.low + actions.high)):
            raise InputError(
                "SAC needs actions with finite bounds. Give the env some, or use algo=ppo."
            )
        return Readout("squashed")

    def cost(self, task: Task) -> Cost:
        policy, inputs = task.policy, task.spaces.observations.size + task.spaces.actions.parts
        critics = (
            self.critic.hidden_layers_size(inputs, True) + Size.linear(self.critic_hidden_size, 1)
        ) * 2
        update = 2 * policy.forward + policy.backward + 4 * critics.forward + critics.backward
        return self.cost_of(task, policy + critics, update)


@head
def squashed_sample(outputs: Tensor, noise: Tensor, *, space: Actions) -> dict[str, Tensor]:
    actions, log_probs = Squashed(outputs).at(noise)
    return {"actions": actions, "log_probs": log_probs}


@head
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
    """Both critics' `values`, and both targets' for the next observation and a fresh action there.

    target = R + discount (min Q_later - temperature log pi),    loss = sum (Q - target)^2 / 2
    """
    soft = later.amin(1) - log_temperature[:, 0].exp() * log_probs
    misses = values - (reward_scale * returns + discounts * soft)[:, None]
    return {
        "loss": (weights * misses.square().sum(1) / 2).mean(),
        "q_value": values.mean(),
        "errors": misses.abs().mean(1),
    }


@head
def actor_loss(
    values: Tensor, log_probs: Tensor, log_temperature: Tensor, *, target_entropy: float
) -> dict[str, Tensor]:
    """The first term moves the policy, and the second the temperature.

    loss = (temperature log pi - min Q) - log temperature (log pi + target_entropy)
    """
    temperature = log_temperature[:, 0].detach().exp()
    lack = log_probs.detach() + target_entropy
    loss = temperature * log_probs - values.min(1).values - log_temperature[:, 0] * lack
    return {
        "policy_loss": loss.mean(),
        "entropy": -log_probs.mean(),
        "temperature": temperature.mean(),
    }


class SAC:
    """A subclass may replace `critic_objective` and `actor_objective`."""

    Config = SACConfig

    def __init__(self, config: SACConfig, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config, self.space = config, policy.spaces.actions
        self.critics = critics = Critics(policy, config.critic).to(backend.device)
        temperature = Estimator(policy, Constants(1, math.log(config.temperature))).to(
            backend.device
        )
        networks = {"policy": policy, "critics": critics, "temperature": temperature}
        acting = ["policy", "temperature"] if config.learn_temperature else ["policy"]
        target = copy_of(critics)
        self.critic_optimiser = Optimiser(
            config.optimiser, nn.ModuleDict({"critics": critics}), critics.hidden_matrices()
        )
        self.actor_optimiser = Optimiser(
            config.optimiser,
            nn.ModuleDict({name: networks[name] for name in acting}),
            policy.hidden_matrices(),
            "policy_gradient_norm",
        )
        self.follow = lag(
            target, self.critic_optimiser, config.target_share, config.target_interval
        )

        self.experience = experience = Experience(config, policy, envs, backend)
        self.steps_per_update = experience.steps
        batch = {name: t for name, t in experience.batch.items() if name != "next_masks"}
        self.normals = Normals(2 * batch["actions"].numel(), envs.seed, backend)
        next_noise, noise = self.normals.values.view(2, *batch["actions"].shape)
        self.learn = backend.repeat(
            experience.sample,
            self.normals.draw,
            Differentiate(
                self.critic_objective,
                networks | {"target": target},
                ["critics"],
                batch | {"noise": next_noise},
                {"errors": experience.errors},
            ),
            Optimise(self.critic_optimiser),
            *experience.prioritise,
            Differentiate(
                self.actor_objective,
                networks,
                acting,
                {"observations": batch["observations"], "noise": noise},
                name="policy_gradient",
            ),
            Optimise(self.actor_optimiser),
            self.follow,
        )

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
        with torch.no_grad():
            drawn = squashed_sample(policy(next_observations), noise, space=self.space)
            later = target(next_observations, drawn["actions"])
            log_temperature = temperature(observations)
        return critic_loss(
            critics(observations, actions),
            later,
            drawn["log_probs"],
            log_temperature,
            **batch,
            reward_scale=self.config.reward_scale,
        )

    def actor_objective(
        self,
        policy: Network,
        critics: Network,
        temperature: Network,
        observations: Tensor,
        noise: Tensor,
    ) -> dict[str, Tensor]:
        wanted = self.config.target_entropy
        drawn = squashed_sample(policy(observations), noise, space=self.space)
        return actor_loss(
            critics(observations, drawn["actions"]),
            drawn["log_probs"],
            temperature(observations),
            target_entropy=-self.space.parts if wanted == "auto" else wanted,
        )

    def update(self, index: int, progress: float) -> None:
        for optimiser in (self.critic_optimiser, self.actor_optimiser):
            optimiser.learning_rate.fill_(self.config.rate(progress))
        self.learn(self.experience.play(index, progress))

    def diagnostics(self) -> dict[str, float]:
        return self.experience.diagnostics() | {
            "learning_rate": self.critic_optimiser.learning_rate.item(),
            "updates": self.critic_optimiser.steps.item(),
        }

    def restart_episodes(self) -> None:
        self.experience.buffer.end_episodes()

    def state(self) -> dict[str, Tensor]:
        return {
            "actor": self.actor_optimiser.flat.parameters,
            "critics": self.critic_optimiser.flat.parameters,
            "target": self.follow.inputs["target"],
            "noise": self.normals.key,
        } | joined(
            actor_optimiser=self.actor_optimiser.state(),
            critic_optimiser=self.critic_optimiser.state(),
            replay=self.experience.buffer.state(),
        )
