"""Errors that the user can act on. The command line shows these without a traceback."""

import difflib
import importlib
import re
import signal
import textwrap
from collections.abc import Iterable, Mapping
from types import ModuleType

_LONGEST_LIST = 280  # characters


class RunnerError(Exception):
    """The base of the errors below."""


class InputError(RunnerError, ValueError):
    """Something that the user gave is wrong. The message says what, where, and what would work."""


class UnknownError(InputError):
    """A name that is none of the choices."""

    kind = word = ""


class ConflictError(InputError):
    """Two settings do not fit together. Each entry of `remedies` is a value that would settle it.

    A new run takes the first remedy whose key the user has not set, and says so.
    """

    def __init__(self, message: str, remedies: Mapping[str, object] | None = None) -> None:
        super().__init__(message)
        self.remedies = remedies or {}


class DamageError(InputError):
    """A stored file is corrupt, or was not written by runner."""


class TrainingError(RunnerError):
    """A run failed after it had started."""


class DivergenceError(TrainingError):
    """A loss, a gradient or the weights are no longer finite."""


class EnvError(TrainingError):
    """An env raised, died, hung or broke its contract. The weights are still valid."""


def signal_of(interrupt: KeyboardInterrupt) -> signal.Signals:
    """Every stop signal is raised as a KeyboardInterrupt that carries the signal's number."""
    number = interrupt.args[0] if interrupt.args else None
    return next((known for known in signal.Signals if known == number), signal.SIGINT)


def first_line(error: BaseException) -> str:
    return textwrap.shorten(f"{type(error).__name__}: {str(error).strip()}".splitlines()[0], 160)


def imported(module: str, what: str) -> ModuleType:
    """Imports a module that the user named. `what` describes it in the error message."""
    try:
        if module[:1] in ("", "."):
            raise ImportError("that is not a module's full name")
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"cannot import {what}: {error}. Install it, or run from the folder that holds it."
        ) from None


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Returns the choice that `word` most likely meant. Keys also match by initials, like `lr`."""
    choices = list(choices)[::-1]  # so that the first of equal matches wins
    last = _last_part(word)
    for text, by_text, cutoff in (
        (word.lower(), {choice.lower(): choice for choice in choices}, 0.85),
        (last, {_initials(choice): choice for choice in choices if "_" in choice}, 1.0),
        (last, {_last_part(choice): choice for choice in choices}, 0.65),
    ):
        if found := difflib.get_close_matches(text, by_text, n=1, cutoff=cutoff):
            return by_text[found[0]]
    return None


def _last_part(key: str) -> str:
    return re.split(r"[./]", key.lower())[-1]


def _initials(key: str) -> str:
    return "".join(word[:1] for word in _last_part(key).split("_"))


def unknown(kind: str, word: str, choices: Iterable[str], listed: str | None = None) -> InputError:
    """Builds the error for an unknown name. `listed` replaces the list of choices."""
    choices = list(choices)
    guess = nearest(word, choices)
    hint = f" Did you mean '{guess}'?" if guess else ""
    error = UnknownError(f"unknown {kind} '{word}'.{hint} {listed or _listing(word, choices)}")
    error.kind, error.word = kind, word
    return error


def _listing(word: str, choices: list[str]) -> str:
    if len(text := ", ".join(sorted(choices))) <= _LONGEST_LIST:
        return f"Choose from: {text or '(none)'}."
    near = difflib.get_close_matches(word, choices, n=5, cutoff=0)
    return f"The nearest of the {len(choices)} choices are: {', '.join(near)}."
