"""SAC with a switch for each idea of CrossQ, SimbaV2, XQC and FlashSAC, for an ablation."""

import math
from dataclasses import dataclass
from unittest import mock

import torch
from torch import nn

from runner.algos import sac_wiring
from runner.algos.dqn import project
from runner.algos.sac import SAC, SACConfig, actor_loss, critic_loss, squashed_sample
from runner.policies.estimator import Critics, Estimator
from runner.policies.layers import Branches, Chain, orthogonal

NORMS = {"none": nn.Identity, "layer": nn.LayerNorm, "rms": nn.RMSNorm, "batch": nn.BatchNorm1d}
LIMIT = 5.0


class Block(nn.Module):
    def __init__(self, width, norm):
        super().__init__()
        hidden = orthogonal(width, width, math.sqrt(2))
        self.layers = nn.Sequential(norm(width), hidden, nn.ReLU(), orthogonal(width, width, 0.5))

    def forward(self, inputs):
        return inputs + self.layers(inputs)


def hidden_layers(inputs, config):
    width, norm = config.critic_hidden_size, NORMS[config.norm]
    if config.residual:
        return [orthogonal(inputs, width, 1), Block(width, norm), norm(width)]
    layers = []
    for size in [inputs] + [width] * (config.critic_num_layers - 1):
        layers += [orthogonal(size, width, math.sqrt(2)), norm(width), nn.ReLU()]
    return layers


class IdeaCritics(Critics):
    def __init__(self, policy, config):
        inputs = policy.spaces.observations.size + policy.spaces.actions.parts
        heads = [orthogonal(config.critic_hidden_size, config.atoms, 0.1) for _ in range(2)]
        critics = [Chain(*hidden_layers(inputs, config), head) for head in heads]
        Estimator.__init__(self, policy, Branches(*critics))
        linears = [x for x in self.modules() if isinstance(x, nn.Linear)]
        self.hidden = [x.weight for x in linears if x not in heads]


class Ideas(SAC):
    @dataclass(frozen=True)
    class Config(SACConfig):
        norm: str = "layer"
        residual: bool = False
        atoms: int = 1
        unit_norm: bool = False
        scale_rewards: bool = True
        sigma: float = 0.0  # a target entropy, as that of a Gaussian; 0 keeps the usual one
        mean_in_actor: bool = False
        actor_rate: float = 1.0

    def __init__(self, config, policy, envs, backend):
        with mock.patch.object(sac_wiring, "Critics", lambda p, _: IdeaCritics(p, config)):
            critic_gradient, actor_gradient = sac_wiring.build(self.bind(config, policy), policy, envs, backend)
        self.scale = torch.ones(config.minibatch_size)
        critic_gradient.tensors["scale"] = self.scale
        self.returns, self.largest = torch.zeros(envs.count).numpy(), 1e-8
        self.support = torch.linspace(-LIMIT, LIMIT, config.atoms)
        self.learn = backend.repeat(*self._cycle(critic_gradient, actor_gradient))

    def bind(self, config, policy):
        self.config, self.space = config, policy.spaces.actions
        return self

    def update(self, index, progress):
        config = self.config
        self.critic_optimiser.learning_rate.fill_(config.rate(progress))
        self.actor_optimiser.learning_rate.fill_(config.rate(progress) * config.actor_rate)
        num_cycles = self.experience.collect(index, progress, config.policy_delay)
        if config.scale_rewards:
            rollout = self.experience._rollout
            ended = (rollout.terminated | rollout.truncated).numpy()
            for rewards, done in zip(rollout.rewards.numpy(), ended, strict=True):
                self.returns = config.gamma * self.returns + rewards
                self.largest = max(self.largest, float(abs(self.returns).max()))
                self.returns[done] = 0
            self.scale.fill_(LIMIT / self.largest)
        self.learn(num_cycles)
        if config.unit_norm:
            for weight in self.critics.hidden:
                weight.data /= weight.data.norm(dim=1, keepdim=True)

    def q_values(self, outputs):
        if self.config.atoms == 1:
            return outputs
        return (outputs.unflatten(1, (2, -1)).softmax(2) * self.support).sum(2)

    def critic_objective(
        self, policy, critics, target, temperature, observations, actions, next_observations, noise,
        returns, discounts, weights, scale,
    ):  # fmt: skip
        with torch.no_grad():
            sample = squashed_sample(policy(next_observations), noise, space=self.space)
            later = target(next_observations, sample["actions"])
            log_temperature = temperature(observations)
        outputs, returns = critics(observations, actions), returns * scale
        if self.config.atoms == 1:
            batch = (sample["log_probs"], log_temperature, returns, discounts, weights)
            return critic_loss(outputs, later, *batch, reward_scale=1.0)
        probs = later.unflatten(1, (2, -1)).softmax(2)
        q = (probs * self.support).sum(2)
        probs = torch.where(q[:, :1] < q[:, 1:], probs[:, 0], probs[:, 1])
        bonus = -log_temperature.exp() * sample["log_probs"][:, None]
        atoms = returns[:, None] + discounts[:, None] * (self.support + bonus)
        wanted = project(probs, atoms, self.support)
        losses = -(wanted[:, None] * outputs.unflatten(1, (2, -1)).log_softmax(2)).sum((1, 2))
        return {"loss": losses.mean(), "q_value": q.mean(), "errors": losses}

    def actor_objective(self, policy, critics, temperature, observations, noise):
        config = self.config
        sample = squashed_sample(policy(observations), noise, space=self.space)
        q = self.q_values(critics(observations, sample["actions"]))
        entropy = math.log(2 * math.pi * math.e * config.sigma**2) / 2 if config.sigma else -1
        return actor_loss(
            q.mean(1, keepdim=True) if config.mean_in_actor else q,
            sample["log_probs"],
            temperature(observations),
            target_entropy=entropy * self.space.parts,
        )
