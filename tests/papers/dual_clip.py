"""PPO with a second clip, which bounds the loss where the advantage is negative.

Ye et al., 2020: "Mastering Complex Control in MOBA Games with Deep Reinforcement Learning".
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812

from runner.algos.ppo import PPO, PPOConfig


class DualClipPPO(PPO):
    @dataclass(frozen=True)
    class Config(PPOConfig):
        dual_clip: float = 3.0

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
        ratio = torch.exp(choice.log_prob(actions) - old_log_probs)
        surrogate = torch.min(
            ratio * advantages, torch.clamp(ratio, 1 - clip, 1 + clip) * advantages
        )
        floor = self.config.dual_clip * advantages
        policy_loss = -torch.where(advantages < 0, torch.max(surrogate, floor), surrogate).mean()
        value_loss = 0.5 * F.mse_loss(values, returns)
        entropy = choice.entropy().mean()
        with torch.no_grad():
            floored = ((advantages < 0) & (ratio > self.config.dual_clip)).float().mean()
        return {
            "loss": policy_loss + value_weight * value_loss - entropy_weight * entropy,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "dual_clip_fraction": floored,
        }
