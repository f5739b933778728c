"""What a run must tell its user: coercions and fallbacks."""

import sys


class Notices:
    """Says each thing once, on stderr, and keeps it for the run's summary."""

    def __init__(self) -> None:
        self.said: list[str] = []

    def __call__(self, text: str) -> None:
        if text not in self.said:
            self.said.append(text)
            print(f"note: {text}", file=sys.stderr, flush=True)


def unsaid(text: str) -> None:
    """For a check ahead of time: the run itself will say it."""
