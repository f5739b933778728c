"""Soft DQN with the scaled log-probability of the action added to the reward.

Vieillard, Pietquin and Geist, 2020: "Munchausen Reinforcement Learning".
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812

from runner.algos.dqn import DQN, DQNConfig


class MunchausenDQN(DQN):
    """For an action of one part with no masks, and without duelling or C51."""

    @dataclass(frozen=True)
    class Config(DQNConfig):
        tau: float = 0.03
        alpha: float = 0.9
        log_policy_floor: float = -1.0

    def objective(
        self,
        online,
        target,
        observations,
        next_observations,
        actions,
        returns,
        discounts,
        weights,
        **_,
    ):
        config, actions = self.config, actions.long()
        with torch.no_grad():
            log_policy = F.log_softmax(target(observations) / config.tau, dim=1)
            bonus = config.tau * log_policy.gather(1, actions).squeeze(1)
            bonus.clamp_(min=config.log_policy_floor, max=0)
            next_value = config.tau * torch.logsumexp(target(next_observations) / config.tau, dim=1)
            targets = config.reward_scale * returns + config.alpha * bonus + discounts * next_value

        q = online(observations).gather(1, actions).squeeze(1)
        losses = F.smooth_l1_loss(q, targets, reduction="none")
        return {
            "loss": (weights * losses).mean(),
            "q_value": q.mean(),
            "bonus": bonus.mean(),
            "errors": (q - targets).detach().abs(),
        }
