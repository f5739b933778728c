"""The interface of a sweep's workers, which processes.py and ray_workers.py implement."""

from dataclasses import dataclass
from typing import Protocol

from runner.search.trials import Order, Reply


@dataclass(frozen=True)
class Death:
    reason: str


# None says that a new worker is ready.
Event = Reply | Death | None


class Workers(Protocol):
    """Each worker has a slot, numbered from 0, in which a replacement can be started."""

    count: int
    threads: int  # of each
    description: str

    def start(self, slot: int) -> None: ...

    def send(self, slot: int, order: Order) -> None: ...

    def wait(self, seconds: float) -> list[tuple[int, Event]]:
        """Returns as soon as any worker has an event, or after `seconds`."""

    def kill(self, slot: int) -> None: ...

    def close(self) -> None: ...
