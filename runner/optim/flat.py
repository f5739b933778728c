"""A module's parameters and gradients as views of two flat buffers."""

from bisect import bisect_right
from itertools import accumulate

import torch
from torch import Tensor, nn


class Flat:
    def __init__(self, module: nn.Module) -> None:
        """The module must already be on its device: moving it would break the views."""
        self._names, self._members = zip(*module.named_parameters(), strict=True)
        self.parameters = torch.cat([member.detach().flatten() for member in self._members])
        self.gradients = torch.zeros_like(self.parameters)
        for member in self._members:
            member.data = self.view(self.parameters, member)
            member.grad = self.view(self.gradients, member)

    def offset(self, member: Tensor) -> int:
        position = next(i for i, other in enumerate(self._members) if other is member)
        return sum(other.numel() for other in self._members[:position])

    def name_at(self, place: int) -> str:
        """Of the parameter that this place in the flat buffers belongs to."""
        ends = list(accumulate(member.numel() for member in self._members))
        return str(self._names[bisect_right(ends, place)])

    def view(self, buffer: Tensor, member: Tensor) -> Tensor:
        """The part of a flat buffer that belongs to one parameter, in its shape."""
        start = self.offset(member)
        return buffer[start : start + member.numel()].view(member.shape)
