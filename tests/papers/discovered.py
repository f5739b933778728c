"""The closed-form drift that was distilled from a meta-learnt one, in place of PPO's clip.

Lu et al., 2022: "Discovered Policy Optimisation".
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812

from runner.algos.ppo import PPO, PPOConfig


class DiscoveredPO(PPO):
    @dataclass(frozen=True)
    class Config(PPOConfig):
        alpha: float = 2.0
        beta: float = 0.6

    def loss(
        self,
        choice,
        values,
        *,
        actions,
        old_log_probs,
        advantages,
        returns,
        value_weight,
        entropy_weight,
        **_,
    ):
        alpha, beta = self.config.alpha, self.config.beta
        log_ratio = choice.log_prob(actions) - old_log_probs
        ratio = log_ratio.exp()
        gain, log_gain = (ratio - 1) * advantages, log_ratio * advantages
        drift = torch.where(
            advantages >= 0,
            F.relu(gain - alpha * torch.tanh(gain / alpha)),
            F.relu(log_gain - beta * torch.tanh(log_gain / beta)),
        )
        policy_loss = (drift - ratio * advantages).mean()
        value_loss = 0.5 * (values - returns).pow(2).mean()
        entropy = choice.entropy().mean()

        loss = policy_loss + value_weight * value_loss
        loss -= entropy_weight * entropy
        return {
            "loss": loss,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "drift": drift.detach().mean(),
        }
