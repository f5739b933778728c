"""What a run tells its user."""

import os
import sys


def say(text: str, *, stderr: bool = False) -> None:
    """Prints a line. A reader that has gone, as after `| head`, must not cost the run."""
    stream = sys.stderr if stderr else sys.stdout
    try:
        print(text, file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Notices:
    """Coercions and fallbacks. Says each once, on stderr, and keeps it for the run's summary."""

    def __init__(self, aloud: bool = True) -> None:
        self.said: list[str] = []
        self._aloud = aloud

    def __call__(self, text: str) -> None:
        if text not in self.said:
            self.said.append(text)
            if self._aloud:
                say(f"note: {text}", stderr=True)


def unsaid(text: str) -> None:
    """For a quiet run, or a check ahead of one that will speak itself."""
