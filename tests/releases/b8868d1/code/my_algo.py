# my_algo.py
from dataclasses import dataclass

from runner.algos.ppo import PPO, PPOConfig, ppo_loss


class GentlePPO(PPO):
    @dataclass(frozen=True)
    class Config(PPOConfig):
        logit_weight: float = 0.01

    def loss(self, choice, values, **rest):
        results = ppo_loss(choice, values, **rest)
        size = choice.outputs.square().mean()
        return results | {"loss": results["loss"] + self.config.logit_weight * size, "logits": size}
