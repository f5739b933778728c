"""PPO whose Gaussian has uniform noise added to its mean during the gradient steps.

Rahman and Xue, 2022: "Robust Policy Optimization in Deep Reinforcement Learning".
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812
from torch.distributions import Independent, Normal

from runner.algos.ppo import PPO, PPOConfig


class RobustPO(PPO):
    @dataclass(frozen=True)
    class Config(PPOConfig):
        perturbation: float = 0.1

    def loss(
        self,
        choice,
        values,
        *,
        actions,
        old_log_probs,
        advantages,
        returns,
        clip,
        value_weight,
        entropy_weight,
        **_,
    ):
        log_std, mean = choice.outputs.chunk(2, dim=-1)
        noise = torch.empty_like(mean).uniform_(-self.config.perturbation, self.config.perturbation)
        distribution = Independent(Normal(mean + noise, log_std.exp()), 1)

        log_ratio = distribution.log_prob(actions) - old_log_probs
        ratio = log_ratio.exp()
        policy_loss = torch.max(
            -advantages * ratio, -advantages * ratio.clip(1 - clip, 1 + clip)
        ).mean()
        value_loss = 0.5 * F.mse_loss(values, returns)
        entropy = distribution.entropy().mean()
        with torch.no_grad():
            kl = (ratio - 1 - log_ratio).mean()
        return {
            "loss": policy_loss + value_weight * value_loss - entropy_weight * entropy,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "kl": kl,
        }
