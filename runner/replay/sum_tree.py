"""A sum tree in one flat tensor. native/kernels/sum_tree.hpp has the same layout.

The levels lie one after the other, from the leaves to the root, each padded to whole nodes.
"""

import torch
from torch import Tensor

FAN_OUT = 16  # A node's children fill one cache line, and the tree has few levels.


def level_sizes(leaves: int) -> list[int]:
    counts = [leaves, -(-leaves // FAN_OUT)]
    while counts[-1] > 1:
        counts.append(-(-counts[-1] // FAN_OUT))
    return [-(-count // FAN_OUT) * FAN_OUT for count in counts]


class SumTree:
    def __init__(self, nodes: Tensor, leaves: int) -> None:
        self._nodes = nodes
        self._levels = torch.split(nodes, level_sizes(leaves))
        self._slots = torch.arange(FAN_OUT, device=nodes.device)
        self.leaves, self.total = self._levels[0], self._levels[-1][0]

    def write(self, indices: Tensor, priorities: Tensor, valid: Tensor) -> None:
        """Sets the priorities that are `valid`. A repeated index keeps the largest."""
        spare = len(self._nodes) - 1  # in the root's padding
        places, priorities = indices.where(valid, spare), priorities.where(valid, 0)
        self._nodes.scatter_reduce_(0, places, priorities, "amax", include_self=False)
        self.refresh(indices.where(valid, 0))

    def refresh(self, changed: Tensor) -> None:
        """Recomputes the sums above these leaves from scratch, so no error accumulates."""
        start = 0
        for below in self._levels[:-1]:
            changed, start = changed // FAN_OUT, start + len(below)
            sums = below.view(-1, FAN_OUT).index_select(0, changed).sum(1)
            # On MPS, some versions of torch ignore a scatter into a view that has an offset.
            self._nodes.scatter_(0, start + changed, sums)

    def find(self, masses: Tensor) -> Tensor:
        """Returns the leaf whose interval of the cumulative priorities holds each mass."""
        found = torch.zeros_like(masses, dtype=torch.int64)
        for level in self._levels[-2::-1]:
            children = level.view(-1, FAN_OUT).index_select(0, found)
            cumulative = children.cumsum(1)
            passed = (cumulative <= masses[:, None]).sum(1, keepdim=True)
            # Rounding can carry a mass past the end. It then takes the last nonzero child.
            child = self._slots.where((children > 0) & (self._slots <= passed), 0).amax(1)
            before = cumulative.gather(1, (child[:, None] - 1).clamp_(min=0))[:, 0]
            masses = masses - before.where(child > 0, 0)
            found = found * FAN_OUT + child
        return found
