"""What the rest of the runner knows of an env."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Spaces:
    observation_size: int
    actions: int


class Envs(Protocol):
    """Envs that step together. Results go into the caller's arrays, whose first axis is the env."""

    spaces: Spaces
    count: int
    seed: int
    first_index: int  # with the seed, keys the random numbers of these envs and of their actions

    def observe(self, observations: Floats) -> None: ...

    def step(
        self,
        actions: Integers,
        observations: Floats,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Floats,
    ) -> None:
        """An env whose episode ends is reset at once; only its final observation is written.

        An episode is never both terminated and truncated.
        """

    def take_totals(self) -> dict[str, float]:
        """Since the last call: `episodes`, and their summed `return`, `length` and statistics."""
