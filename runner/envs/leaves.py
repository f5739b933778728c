"""The arrays that an action consists of, and the dicts and tuples around them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

Key = str | int
Container = Literal["dict", "tuple"]


@dataclass(frozen=True)
class Leaf:
    """One array of an action. A `rounded` leaf holds integers, but is continuous to the policy."""

    path: tuple[Key, ...]  # the keys and positions that lead to it
    shape: tuple[int, ...]
    kind: Literal["discrete", "continuous", "rounded"]
    start: int  # the index of its first part in the row
    dtype: str  # of the env's own space
    containers: tuple[Container, ...] = ()  # what each key of `path` indexes
    ordered: bool = False  # whether a discrete leaf's choices are amounts, as in an integer Box

    @property
    def name(self) -> str:
        return "action" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def parts(self) -> slice:
        """Where the leaf lies in the row."""
        return slice(self.start, self.start + self.size)


def branches(leaves: Sequence[Leaf], depth: int) -> dict[Key, list[Leaf]]:
    """Groups the leaves of one container, which is `depth` keys deep, by their next key."""
    return {key: [*group] for key, group in groupby(leaves, lambda leaf: leaf.path[depth])}


def nester(leaves: Sequence[Leaf], depth: int = 0) -> Callable[[Callable[[], Any]], Any]:
    """Returns a function that builds an action. Its argument gives each leaf's value in turn."""
    if depth == len(leaves[0].path):
        return lambda take: take()
    inner = {key: nester(group, depth + 1) for key, group in branches(leaves, depth).items()}
    if leaves[0].containers[depth] == "dict":
        return lambda take: {key: nest(take) for key, nest in inner.items()}
    return lambda take: tuple([nest(take) for nest in inner.values()])
