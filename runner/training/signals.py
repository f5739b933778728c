"""Lets a run stop between two updates, and makes all ranks stop after the same one."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

from runner import heartbeat

if TYPE_CHECKING:
    from runner.devices.group import Group

# A wrapper such as `timeout` forwards a Ctrl-C that this process has already received.
ECHO_SECONDS = 0.1
_SECONDS_BETWEEN_VOTES = 0.05
_MAX_UPDATES_BETWEEN_VOTES = 32


def stop_signals() -> list[signal.Signals]:
    """submitit warns of a time limit or a preemption with SIGUSR2, unless it is told otherwise."""
    warning = f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}"
    names = ("SIGINT", "SIGTERM", "SIGHUP", warning)
    return [number for number in signal.Signals if number.name in names]


class Signals:
    """Defers the signals that stop a run until the update has ended and been saved."""

    def __init__(self, announce: bool) -> None:
        self.received = 0  # the first signal's number
        self._announce = announce
        self._received_at = 0.0
        self._deferred: list[int] = []
        self._all_received: set[int] = set()

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Works only in the main thread. An ignored signal, as under nohup, stays ignored."""
        with ExitStack() as undo:
            undo.enter_context(heartbeat.on_stop(self._note))
            for number in stop_signals():
                if (
                    signal.getsignal(number) not in (signal.SIG_IGN, None)
                    and threading.current_thread() is threading.main_thread()
                ):
                    undo.callback(signal.signal, number, signal.signal(number, self._handle))
                    self._deferred.append(number)
            yield

    def _note(self, number: int) -> None:
        if not self.received:
            self.received, self._received_at = number, time.monotonic()

    def _handle(self, number: int, frame: object) -> None:
        self._all_received.add(number)
        if not self.received:
            self._note(number)
            if self._announce:
                with suppress(OSError):  # the signal may have interrupted a print
                    os.write(2, b"\nstopping after this update; Ctrl-C exits at once\n")
        elif number == signal.SIGINT and time.monotonic() > self._received_at + ECHO_SECONDS:
            raise KeyboardInterrupt

    def reraise(self, number: int) -> NoReturn:
        """Passes on every signal, since at a preemption submitit ignores the first of two."""
        for each in (number, *self._all_received - {number}):
            if each in self._deferred:
                signal.raise_signal(each)
        raise KeyboardInterrupt(number)


class Votes:
    """The ranks vote only every few updates if those are short, to save messages."""

    def __init__(self, group: "Group") -> None:
        self._group = group
        self._stride = self._left = 1
        self._voted_at = time.perf_counter()

    def agree(self, *flags: int) -> tuple[int, ...]:
        """Returns the maximum of each flag over the ranks, or zeros between votes."""
        if self._group.ranks.count == 1:
            return flags
        self._left -= 1
        if self._left:
            return (0,) * len(flags)
        before, self._voted_at = self._voted_at, time.perf_counter()
        slow, *agreed = self._group.largest(
            [self._voted_at - before > _SECONDS_BETWEEN_VOTES, *map(int, flags)]
        )
        stride = 1 if slow else min(2 * self._stride, _MAX_UPDATES_BETWEEN_VOTES)
        self._stride = self._left = stride
        return tuple(agreed)
