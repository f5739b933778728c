"""What the sweep's loop knows of its workers, wherever they run."""

from dataclasses import dataclass
from typing import Protocol

from runner.search.trials import Order, Reply


@dataclass(frozen=True)
class Death:
    reason: str


# None says that a new worker is ready.
News = Reply | Death | None


class Workers(Protocol):
    """Each has a place, numbered from 0, in which a new one can be started."""

    count: int
    threads: int  # of each
    description: str

    def start(self, place: int) -> None: ...

    def send(self, place: int, order: Order) -> None: ...

    def wait(self, seconds: float) -> list[tuple[int, News]]:
        """Returns as soon as there is any."""

    def kill(self, place: int) -> None: ...

    def close(self) -> None: ...
