"""A soft mixture of experts in place of the penultimate layer of a value network.

Obando-Ceron et al., 2024: "Mixtures of Experts Unlock Parameter Scaling for Deep RL". The tokens
are slices of a dense encoder's output, since the observation is not a picture.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn


class SoftMoELayer(nn.Module):
    def __init__(self, size, experts, slots, expert_size):
        super().__init__()
        self.phi = nn.Parameter(torch.randn(size, experts, slots) / size**0.5)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(size, expert_size), nn.ReLU(), nn.Linear(expert_size, size))
            for _ in range(experts)
        )

    def forward(self, tokens):
        logits = torch.einsum("btd,des->btes", tokens, self.phi)
        dispatch = F.softmax(logits, dim=1)
        combine = F.softmax(logits.flatten(2), dim=-1)
        slots = torch.einsum("btd,btes->besd", tokens, dispatch)
        results = torch.cat([expert(slots[:, i]) for i, expert in enumerate(self.experts)], dim=1)
        return torch.bmm(combine, results)


class SoftMoE(nn.Module):
    @dataclass(frozen=True)
    class Config:
        tokens: int = 4
        token_size: int = 16
        experts: int = 4
        slots: int = 1  # of each expert
        expert_size: int = 32

    def __init__(self, config, spaces):
        super().__init__()
        features = config.tokens * config.token_size
        self.encoder = nn.Sequential(
            nn.Linear(spaces.observations.size, features),
            nn.ReLU(),
            nn.Unflatten(1, (config.tokens, config.token_size)),
        )
        self.moe = SoftMoELayer(config.token_size, config.experts, config.slots, config.expert_size)
        self.head = nn.Linear(features, spaces.actions.outputs + 1)

    def forward(self, observations):
        outputs = self.head(self.moe(self.encoder(observations)).flatten(1))
        return outputs[:, :-1], outputs[:, -1]
