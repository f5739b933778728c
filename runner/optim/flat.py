"""A module's parameters and gradients as views of two flat buffers."""

from bisect import bisect_right
from itertools import accumulate

import torch
from torch import Tensor, nn

from runner.errors import InputError


def pin(parameter: Tensor) -> None:
    """Marks a parameter whose address a kernel holds, so that `Flat` refuses to move it."""
    vars(parameter)["pinned_by_kernel"] = True


class Flat:
    def __init__(self, module: nn.Module) -> None:
        """The module must already be on its device: moving it would break the views."""
        self._names, self._members = zip(*module.named_parameters(), strict=True)
        for name, member in module.named_parameters():
            if "pinned_by_kernel" in vars(member):
                raise InputError(
                    f"a backend step already uses {name}, and would not see it change. "
                    "Make each Optimiser before the steps that use its module."
                )
        self.parameters = torch.cat([member.detach().flatten() for member in self._members])
        self.gradients = torch.zeros_like(self.parameters)
        for member in self._members:
            member.data = self.view(self.parameters, member)
            member.grad = self.view(self.gradients, member)

    def offset(self, member: Tensor) -> int:
        position = next(i for i, other in enumerate(self._members) if other is member)
        return sum(other.numel() for other in self._members[:position])

    def name_at(self, index: int) -> str:
        ends = list(accumulate(member.numel() for member in self._members))
        return str(self._names[bisect_right(ends, index)])

    def view(self, buffer: Tensor, member: Tensor) -> Tensor:
        """Returns one parameter's slice of a flat buffer."""
        start = self.offset(member)
        return buffer[start : start + member.numel()].view(member.shape)
