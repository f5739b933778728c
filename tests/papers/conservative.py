"""SAC with the CQL(H) penalty, which lowers the values of actions that the buffer does not hold.

Kumar et al., 2020: "Conservative Q-Learning for Offline Reinforcement Learning". Here the buffer
is filled online.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from runner.algos.sac import SAC, SACConfig


def sample_actions(outputs, shape=()):
    log_std, mean = outputs.chunk(2, dim=-1)
    gaussian = Normal(mean, log_std.clamp(-5, 2).exp())
    squashed = TransformedDistribution(gaussian, TanhTransform(cache_size=1))
    actions = squashed.sample(shape)
    return actions, squashed.log_prob(actions).sum(-1)


class ConservativeSAC(SAC):
    @dataclass(frozen=True)
    class Config(SACConfig):
        penalty_weight: float = 0.01
        proposals: int = 2  # from the policy, and as many uniform ones

    def critic_objective(
        self,
        policy,
        critics,
        target,
        temperature,
        observations,
        actions,
        next_observations,
        returns,
        discounts,
        weights,
        **_,
    ):
        config, count = self.config, self.config.proposals
        batch, parts = actions.shape
        with torch.no_grad():
            alpha = temperature(observations).exp().squeeze(-1)
            next_actions, next_log_probs = sample_actions(policy(next_observations))
            next_q, _ = target(next_observations, next_actions).min(dim=1)
            targets = config.reward_scale * returns + discounts * (next_q - alpha * next_log_probs)

            own, own_log_probs = sample_actions(policy(observations), (count,))
            proposals = torch.cat([own, 2 * torch.rand_like(own) - 1])
            uniform_log_probs = torch.full_like(own_log_probs, -parts * math.log(2))
            log_densities = torch.cat([own_log_probs, uniform_log_probs])

        q = critics(observations, actions)
        targets = targets.unsqueeze(1).expand_as(q)
        bellman = 0.5 * F.mse_loss(q, targets, reduction="none").sum(1)

        proposed_q = critics(observations.repeat(2 * count, 1), proposals.flatten(0, 1))
        proposed_q = proposed_q.view(2 * count, batch, -1) - log_densities.unsqueeze(-1)
        penalty = (torch.logsumexp(proposed_q, dim=0) - q).sum(1).mean()
        return {
            "loss": (weights * bellman).mean() + config.penalty_weight * penalty,
            "q_value": q.mean(),
            "penalty": penalty,
            "errors": (q - targets).detach().abs().mean(1),
        }
