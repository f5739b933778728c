"""The closed-form drift that was distilled from a meta-learnt one, in place of PPO's clip.

Lu et al., 2022: "Discovered Policy Optimisation".
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812

from runner.algos.ppo import PPO, PPOConfig, ppo_loss


class DiscoveredPO(PPO):
    @dataclass(frozen=True)
    class Config(PPOConfig):
        alpha: float = 2.0
        beta: float = 0.6

    def loss(self, choice, values, **batch):
        results = ppo_loss(choice, values, **batch)
        alpha, beta = self.config.alpha, self.config.beta
        ratio, advantages = results["ratios"], batch["advantages"]
        log_ratio = choice.log_prob(batch["actions"]) - batch["old_log_probs"]
        gain, log_gain = (ratio - 1) * advantages, log_ratio * advantages
        drift = torch.where(
            advantages >= 0,
            F.relu(gain - alpha * torch.tanh(gain / alpha)),
            F.relu(log_gain - beta * torch.tanh(log_gain / beta)),
        )
        policy_loss = (drift - ratio * advantages).mean()
        loss = policy_loss + batch["value_weight"] * results["value_loss"]
        loss -= batch["entropy_weight"] * results["entropy"]
        return results | {"loss": loss, "policy_loss": policy_loss, "drift": drift.detach().mean()}
