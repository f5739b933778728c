"""Algorithms as a user of release b8868d1 would write them."""

import math
from dataclasses import dataclass

import torch

from runner.algos.algorithm import joined
from runner.algos.dqn import DQN, Rainbow, c51_loss, project, td_loss
from runner.algos.ppo import PPO, PPOConfig, ppo_loss
from runner.algos.sac import SAC, actor_loss, critic_loss, squashed_sample
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect, Gradient
from runner.optim.optimiser import Optimiser, OptimiserConfig
from runner.policies.choices import ActionValues
from runner.ranges import NonNegative


class MoreColumns(PPO):
    """Its loss gets more of the rollout, and a key of its own."""

    @dataclass(frozen=True)
    class Config(PPOConfig):
        imitation_weight: NonNegative = 0.1

    def columns(self):
        rollout = self.rollout
        more = {"rewards": rollout.rewards, "next_observations": rollout.observations[1:]}
        return super().columns() | more

    def loss(self, choice, values, *, actions, rewards, next_observations, **rest):
        results = ppo_loss(choice=choice, values=values, actions=actions, **rest)
        imitation = -(rewards * choice.log_prob(actions)).mean()
        return results | {
            "loss": results["loss"] + self.config.imitation_weight * imitation,
            "own": next_observations.abs().mean(),
        }


class OwnFit(PPO):
    """Drives PPO's steps itself, and keeps a count of its own."""

    def __init__(self, config, policy, envs, backend):
        super().__init__(config, policy, envs, backend)
        self.minibatches = torch.zeros((), device=self.backend.device)

    def fit(self, index, progress):
        self.coefficients["clip"].fill_(self.config.clip * (1 - progress / 2))
        self.estimate()
        self.normalise()
        for number in range(self.minibatch.per_epoch):
            self.gradient(self.minibatch(index, number, progress))
            self.optimise()
            self.minibatches += 1

    def diagnostics(self):
        return super().diagnostics() | {"own": self.minibatches.item()}

    def state(self):
        return super().state() | joined(own={"minibatches": self.minibatches})


class KeywordDQN(DQN):
    def objective(self, online, target, observations, next_observations, **batch):
        with torch.no_grad():
            later = target(next_observations)
        results = td_loss(
            outputs=online(observations),
            later=later,
            choosing=later,
            **batch,
            space=self.policy.spaces.actions,
            reward_scale=self.config.reward_scale,
            huber_limit=math.inf,
        )
        return results | {"own": later.abs().mean()}


class PenalisedDQN(DQN):
    """Adds a term to the loss that it inherits."""

    def objective(self, online, target, observations, next_observations, **batch):
        results = super().objective(online, target, observations, next_observations, **batch)
        size = online(observations).square().mean()
        return results | {"loss": results["loss"] + 0.01 * size, "own": size}


class KeywordRainbow(Rainbow):
    def objective(
        self,
        online,
        target,
        observations,
        next_observations,
        actions,
        returns,
        discounts,
        next_masks,
        weights,
    ):
        space = self.policy.spaces.actions
        with torch.no_grad():
            later, choosing = target(next_observations), online(next_observations)
            values = ActionValues(space, later)
            odds = values.taken(actions).softmax(2).mean(1)
            shifted = project(odds=odds, atoms=odds + values.support, support=values.support)
        results = c51_loss(
            online(observations),
            later=later,
            choosing=choosing,
            actions=actions,
            returns=returns,
            discounts=discounts,
            next_masks=next_masks,
            weights=weights,
            space=space,
            reward_scale=self.config.reward_scale,
        )
        return results | {"own": shifted.sum(1).mean()}


class KeywordSAC(SAC):
    def critic_objective(
        self,
        policy,
        critics,
        target,
        temperature,
        observations,
        actions,
        next_observations,
        noise,
        **batch,
    ):
        with torch.no_grad():
            outputs = policy(next_observations)
            drawn = squashed_sample(outputs=outputs, noise=noise, space=self.space)
            later = target(next_observations, drawn["actions"])
            log_temperature = temperature(observations)
        return critic_loss(
            values=critics(observations, actions),
            later=later,
            log_probs=drawn["log_probs"],
            log_temperature=log_temperature,
            **batch,
            reward_scale=self.config.reward_scale,
        )

    def actor_objective(self, policy, critics, temperature, observations, noise):
        drawn = squashed_sample(policy(observations), noise, space=self.space)
        results = actor_loss(
            values=critics(observations, drawn["actions"]),
            log_probs=drawn["log_probs"],
            log_temperature=temperature(observations),
            target_entropy=-self.space.parts,
        )
        return results | {"own": drawn["actions"].abs().mean()}


class Reinforce:
    """An algorithm from scratch."""

    @dataclass(frozen=True)
    class Config:
        learning_rate: float = 0.05

    def __init__(self, config, policy, envs, backend):
        self.steps_per_update = 8 * envs.count
        adam = OptimiserConfig("adam", 0.9, 0.999, 1e-8, 1.0, 0.9, 8.0)
        self.optimiser = Optimiser(adam, policy, policy.hidden_matrices())
        self.optimiser.learning_rate.fill_(config.learning_rate)
        rollout = Rollout.zeros(8, envs.count, envs.spaces, backend.device)
        self.collect = backend.collect(Collect(policy, envs, rollout))
        columns = {"rewards": rollout.rewards.flatten()}
        self.gradient = backend.gradient(
            Gradient(policy, self.loss, rollout.samples(), columns, {})
        )
        self.optimise = backend.optimise(self.optimiser)

    def loss(self, choice, values, *, actions, rewards):
        return {"loss": -((rewards - 0.5) * choice.log_prob(actions)).mean()}

    def update(self, index, progress):
        self.collect(8 * index)
        self.gradient(torch.arange(self.steps_per_update))
        self.optimise()

    def diagnostics(self):
        return {"own": self.optimiser.steps.item()}

    def state(self):
        return self.optimiser.state()
