"""PPO with a second clip, which bounds the loss where the advantage is negative.

Ye et al., 2020: "Mastering Complex Control in MOBA Games with Deep Reinforcement Learning".
"""

from dataclasses import dataclass

import torch

from runner.algos.ppo import PPO, PPOConfig, ppo_loss


class DualClipPPO(PPO):
    @dataclass(frozen=True)
    class Config(PPOConfig):
        dual_clip: float = 3.0

    def loss(self, choice, values, **batch):
        results = ppo_loss(choice, values, **batch)
        ratio, advantages, clip = results["ratios"], batch["advantages"], batch["clip"]
        clipped = torch.clamp(ratio, 1 - clip, 1 + clip)
        surrogate = torch.min(ratio * advantages, clipped * advantages)
        floor = self.config.dual_clip * advantages
        policy_loss = -torch.where(advantages < 0, torch.max(surrogate, floor), surrogate).mean()
        with torch.no_grad():
            floored = ((advantages < 0) & (ratio > self.config.dual_clip)).float().mean()
        loss = results["loss"] - results["policy_loss"] + policy_loss
        return results | {"loss": loss, "policy_loss": policy_loss, "dual_clip_fraction": floored}
