"""Standard normals that are drawn on the learner's device."""

import torch
from torch import Tensor

from runner.backends.backend import Backend
from runner.backends.steps import Apply
from runner.devices.streams import Purpose, advanced, new_key, uniforms
from runner.policies.distributions import normal_quantile


def normals(key: Tensor, places: Tensor) -> dict[str, Tensor]:
    """Draws `[place, 4]` standard normals, and advances the key."""
    return {"values": normal_quantile(uniforms(key, places)), "next_key": advanced(key)}


class Normals:
    """The step `draw` fills `values`, `[count]`, with new standard normals."""

    def __init__(self, count: int, seed: int, backend: Backend) -> None:
        self.key = new_key(seed, Purpose.NOISE, backend.group.ranks.index, backend.device)
        places = torch.arange(-(-count // 4), device=backend.device)
        blocks = torch.zeros(len(places), 4, device=backend.device)
        self.values = blocks.view(-1)[:count]
        inputs = {"key": self.key, "places": places}
        self.draw = Apply(normals, inputs, {"values": blocks, "next_key": self.key})
