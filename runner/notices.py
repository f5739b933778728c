"""Prints messages for the user."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

_SECONDS_BETWEEN_PROGRESS = 3.0


def say(text: str, *, stderr: bool = False) -> None:
    """Prints a line. A closed pipe, as after `| head`, does not end the run."""
    stream = sys.stderr if stderr else sys.stdout
    try:
        print(text, file=stream, flush=True)
    except UnicodeEncodeError as error:  # such as a path with accents, on an ASCII stream
        say(text.encode(error.encoding, "backslashreplace").decode(error.encoding), stderr=stderr)
    except (OSError, ValueError):
        with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())


def say_written(path: Path) -> None:
    say(f"wrote {path} ({path.stat().st_size / 1000:,.0f} kB)")


def shell_line(words: Sequence[str]) -> str:
    """Quotes a command so that the user can paste it into a shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def runner_line(*words: str) -> str:
    return shell_line(["python", "-m", "runner", *words])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class Notices:
    """Prints each note about a fallback once, on stderr, and keeps it for the run's summary."""

    def __init__(self, aloud: bool = True) -> None:
        self.notes: list[str] = []
        self._aloud = aloud

    def __call__(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            if self._aloud:
                say(f"note: {text}", stderr=True)


def progress_lines() -> Callable[[str], None]:
    """Returns a function that prints its text on stderr every few seconds, and less often later."""
    start = latest = time.monotonic()

    def show(text: str) -> None:
        nonlocal latest
        now = time.monotonic()
        if now - latest >= max(_SECONDS_BETWEEN_PROGRESS, (now - start) / 10):
            latest = now
            say(text, stderr=True)

    return show


def ignore_note(text: str) -> None:
    """Discards a note, in a quiet run or in a check that the run will repeat."""
