"""What the outside asks of a run between two updates: by a signal, or by the clock."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

from runner.devices.group import Group

# A wrapper such as `timeout` passes on a Ctrl-C that has also reached this process itself.
ECHO_SECONDS = 0.1
_SECONDS_BETWEEN_VOTES = 0.05
_MOST_UPDATES_BETWEEN_VOTES = 32


class Signals:
    """Holds back SIGINT, SIGTERM and SIGHUP, so that the update can end and be saved."""

    def __init__(self, aloud: bool) -> None:
        self.received = 0  # the first one's number
        self._aloud = aloud
        self._received_at = 0.0
        self._held: list[int] = []

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Only the main thread can. A signal that is ignored, as under nohup, stays so."""
        with ExitStack() as undo:
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                if (
                    (number := getattr(signal, name, None))
                    and signal.getsignal(number) not in (signal.SIG_IGN, None)
                    and threading.current_thread() is threading.main_thread()
                ):
                    undo.callback(signal.signal, number, signal.signal(number, self._take))
                    self._held.append(number)
            yield

    def _take(self, number: int, frame: object) -> None:
        if not self.received:
            self.received, self._received_at = number, time.monotonic()
            if self._aloud:
                with suppress(OSError):  # not print, which this may have interrupted
                    os.write(2, b"\nstopping after this update; Ctrl-C exits at once\n")
        elif number == signal.SIGINT and time.monotonic() > self._received_at + ECHO_SECONDS:
            raise KeyboardInterrupt

    def pass_on(self, number: int) -> NoReturn:
        """After `held_back`: to the handler that the program has, as if it had only come now."""
        if number in self._held:
            signal.raise_signal(number)
        raise KeyboardInterrupt(number)


class Votes:
    """Brings all ranks to act after the same update, without a message after each short one."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._alone = group.ranks.count == 1
        self._stride = self._left = 1
        self._voted_at = time.perf_counter()

    def agree(self, *wishes: int) -> tuple[int, ...]:
        """After each update: the largest of each wish over the ranks, or zeros between votes."""
        if self._alone:
            return wishes
        self._left -= 1
        if self._left:
            return (0,) * len(wishes)
        before, self._voted_at = self._voted_at, time.perf_counter()
        slow, *agreed = self._group.largest(
            [self._voted_at - before > _SECONDS_BETWEEN_VOTES, *map(int, wishes)]
        )
        stride = 1 if slow else min(2 * self._stride, _MOST_UPDATES_BETWEEN_VOTES)
        self._stride = self._left = stride
        return tuple(agreed)
