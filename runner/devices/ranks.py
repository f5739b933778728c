"""This process's rank among those that torchrun started."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from runner.errors import InputError


@dataclass(frozen=True)
class Ranks:
    index: int = 0
    count: int = 1
    local_index: int = 0  # on this machine
    local_count: int = 1

    @property
    def leads(self) -> bool:
        """Rank 0 is the leader. Only the leader prints and writes files."""
        return self.index == 0

    def share(self, total: int) -> int:
        """One rank's part of `total`, rounded up so that all parts are equal."""
        return -(-total // self.count)


ALONE = Ranks()


def launched_ranks(variables: Mapping[str, str] = os.environ) -> Ranks:
    if variables.get("WORLD_SIZE", "1") == "1":
        return ALONE
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    if all(variables.get(name, "").isdecimal() for name in names):
        ranks = Ranks(*(int(variables[name]) for name in names))
        if ranks.index < ranks.count and ranks.local_index < ranks.local_count:
            return ranks
    raise InputError(
        f"WORLD_SIZE is set, but {', '.join(names)} do not describe a rank. "
        "Start with `torchrun --nproc-per-node=N -m runner`, or unset WORLD_SIZE."
    )
