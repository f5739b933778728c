"""Keeps a database's password out of files and messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from runner.errors import RunnerError

# Matches up to the last @, since an unescaped password may contain one.
_BEFORE_HOST = re.compile(r"(://[^:/@\s]*):.*@", re.DOTALL)
_IN_QUERY = re.compile(r"(?<=[?&\s])\w*password=[^&]*&?", re.IGNORECASE)


def without_password(text: str) -> str:
    return _BEFORE_HOST.sub(r"\1@", _IN_QUERY.sub("", text)).rstrip("?&")


@contextmanager
def hiding_passwords() -> Iterator[None]:
    """Removes passwords from errors, which may quote a mistyped override such as storage=URL."""
    try:
        yield
    except RunnerError as error:
        if "://" in (text := str(error)) and without_password(text) != text:
            raise type(error)(without_password(text)) from None
        raise
