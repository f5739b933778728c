"""Errors that the user can act on. The command line shows these without a traceback."""

import difflib
from collections.abc import Iterable


class RunnerError(Exception):
    """The base of the errors below."""


class InputError(RunnerError, ValueError):
    """Something that the user gave is wrong. The message says what, where, and what would work."""


class TrainingError(RunnerError):
    """A run that had started could not go on."""


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` most likely meant. Keys also match by their last part alone."""
    choices = list(choices)
    last = word.lower().rpartition(".")[2]
    for cutoff, text, part in ((0.85, word.lower(), False), (0.65, last, True)):
        by_text = {(c.rpartition(".")[2] if part else c).lower(): c for c in reversed(choices)}
        if found := difflib.get_close_matches(text, by_text, n=1, cutoff=cutoff):
            return by_text[found[0]]
    return None


def unknown(kind: str, word: str, choices: Iterable[str], listed: str | None = None) -> InputError:
    """`listed` stands in for the list of choices, where that would be too long."""
    choices = list(choices)
    guess = nearest(word, choices)
    hint = f" Did you mean '{guess}'?" if guess else ""
    return InputError(
        f"unknown {kind} '{word}'.{hint} {listed or f'Choose from: {_join(choices)}.'}"
    )


def _join(choices: list[str]) -> str:
    return ", ".join(sorted(choices)) or "(none)"
