"""Lets a job skip the checks that an identical job has passed in the same worker process.

Jobs are identical if they differ only in their seed. Outside `among`, nothing is reused.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar

Value = TypeVar("Value")

_MOST_KINDS, _MOST_RESULTS = 256, 256  # the latter for each kind of job
_current = ContextVar[dict[Hashable, Any] | None]("results", default=None)


@lru_cache(maxsize=_MOST_KINDS)
def _results_of(kind: Hashable) -> dict[Hashable, Any]:
    return {}


@contextmanager
def among(kind: Hashable) -> Iterator[None]:
    """Blocks with an equal `kind` share the results of `once`. An outer block wins."""
    outer = _current.get()
    token = _current.set(_results_of(kind) if outer is None else outer)
    try:
        yield
    finally:
        _current.reset(token)


def once(key: Hashable, compute: Callable[[], Value]) -> Value:
    """Returns what `compute` returned in an identical job, or calls it. A failure is not kept."""
    if (results := _current.get()) is None:
        return compute()
    value: Value = results[key] if key in results else compute()
    if len(results) < _MOST_RESULTS:
        results[key] = value
    return value
