"""A sum tree in one flat tensor. The twin is native/kernels/sum_tree.hpp.

The levels lie one after the other, from the leaves to the root, each padded to whole nodes.
"""

import torch
from torch import Tensor

FAN = 16  # a cache line of float32, and few levels for a device to go through one by one


def level_sizes(leaves: int) -> list[int]:
    counts = [leaves, -(-leaves // FAN)]
    while counts[-1] > 1:
        counts.append(-(-counts[-1] // FAN))
    return [-(-count // FAN) * FAN for count in counts]


class SumTree:
    def __init__(self, nodes: Tensor, leaves: int) -> None:
        self._nodes = nodes
        self._levels = torch.split(nodes, level_sizes(leaves))
        self._places = torch.arange(FAN, device=nodes.device)
        self.leaves, self.total = self._levels[0], self._levels[-1][0]

    def write(self, indices: Tensor, priorities: Tensor, wanted: Tensor) -> None:
        """Of those that are `wanted`. Where an index comes twice, the larger priority wins."""
        spare = len(self._nodes) - 1  # in the root's padding
        places, priorities = indices.where(wanted, spare), priorities.where(wanted, 0)
        self._nodes.scatter_reduce_(0, places, priorities, "amax", include_self=False)
        self.refresh(indices.where(wanted, 0))

    def refresh(self, changed: Tensor) -> None:
        """After these leaves have changed. Each sum is taken afresh, so no error builds up."""
        for below, level in zip(self._levels, self._levels[1:], strict=False):
            changed = changed // FAN
            level.scatter_(0, changed, below.view(-1, FAN).index_select(0, changed).sum(1))

    def find(self, masses: Tensor) -> Tensor:
        """The leaf in whose share of the total each mass lies."""
        found = torch.zeros_like(masses, dtype=torch.int64)
        for level in self._levels[-2::-1]:
            children = level.view(-1, FAN).index_select(0, found)
            upto = children.cumsum(1)
            passed = (upto <= masses[:, None]).sum(1, keepdim=True)
            # Rounding can carry a mass past the end. It then goes to the last child with any.
            child = self._places.where((children > 0) & (self._places <= passed), 0).amax(1)
            before = upto.gather(1, (child[:, None] - 1).clamp_(min=0))[:, 0]
            masses = masses - before.where(child > 0, 0)
            found = found * FAN + child
        return found
