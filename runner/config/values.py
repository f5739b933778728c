"""Checks one value against a field's type, and turns floats into ints where the type is int."""

import functools
import math
import re
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from runner.errors import InputError, nearest
from runner.ranges import Range

_NAMES = {
    int: "an integer",
    float: "a number",
    bool: "true or false",
    str: "text (in quotes, where it looks like a number)",
    dict: "keys, as in {a:1,b:2}",
    type(None): "null",
}


def _is_union(hint: object) -> bool:
    return get_origin(hint) in (Union, types.UnionType)


def describe(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return f"{describe(arguments[0])} {arguments[1]}"
    if origin is Literal:
        return ("one of " if len(arguments) > 1 else "") + ", ".join(map(str, arguments))
    if origin in (tuple, list):
        return f"a list like [a,b], each {describe(arguments[0])}"
    if _is_union(hint):
        return ", or ".join(map(describe, arguments))
    return _NAMES.get(origin or hint, getattr(hint, "__name__", str(hint)))


def _choices(hint: Any) -> list[str]:
    if _is_union(hint):
        return [word for option in get_args(hint) for word in _choices(option)]
    return list(map(str, get_args(hint))) if get_origin(hint) is Literal else []


@functools.cache
def _converter(kind: Any) -> Callable[[object], Any]:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python


def _as(kind: Any, value: Any) -> Any:
    """Converts a value. Most need no conversion, and so do not wait for pydantic's import."""
    if kind is type(None) or get_origin(kind) is Literal:
        for allowed in get_args(kind) or [None]:
            if value == allowed:
                return allowed
        raise ValueError
    if kind is float and type(value) in (int, float) and abs(value) < 1e300:
        return float(value)
    if kind in (int, bool, str) and type(value) is kind:
        return value
    if kind in (int, float, bool, str) and value is None:
        raise ValueError
    return _converter(kind)(value)


@dataclass
class Checker:
    """Checks values, and collects the notes that `report` then gives to the user."""

    truncated: list[str] = field(default_factory=list)  # one phrase for each float that became int
    notes: list[str] = field(default_factory=list)

    def report(self, notice: Callable[[str], None]) -> None:
        for note in self.notes:
            notice(note)
        if self.truncated:
            notice(f"floats became integers: {', '.join(self.truncated)}")

    def check(self, key: str, value: object, hint: Any) -> Any:
        try:
            return self._convert(key, value, hint)
        except ValueError:
            guess = nearest(value, _choices(hint)) if isinstance(value, str) else None
            advice = f" Did you mean {guess!r}?" if guess else ""
            if re.fullmatch(r"[-+]?\d*,\d+", str(value)):
                advice = " Write a decimal with a point."
            shown = "null" if value is None else value
            raise InputError(
                f"{key}={shown} is not allowed.{advice} It takes {describe(hint)}."
            ) from None

    def _convert(self, key: str, value: object, hint: Any) -> Any:
        origin, arguments = get_origin(hint), get_args(hint)
        if _is_union(hint):
            for option in arguments:
                try:
                    return self._convert(key, value, option)
                except ValueError:
                    continue
            raise ValueError
        if origin in (tuple, list):
            if not isinstance(value, list | tuple):
                raise ValueError
            return origin(
                self._convert(f"{key}[{i}]", v, arguments[0]) for i, v in enumerate(value)
            )
        kind, allowed = arguments if origin is Annotated else (hint, Range())
        if isinstance(value, str | None):  # `activation=None` means the choice `none`
            value = next((w for w in _choices(kind) if w.lower() == str(value).lower()), value)
        if kind not in (int, float):
            return _as(kind, value)
        if isinstance(value, bool):
            raise ValueError
        # An int is not converted through a float, which would round a large seed.
        exact = kind is int and re.fullmatch(r"\s*\+?[\d_]+\s*", str(value))
        number = _as(int if exact else float, value)
        result = math.trunc(number) if kind is int else number
        if result not in allowed:
            raise ValueError
        if kind is int and (isinstance(value, float) or result != number):
            self.truncated.append(f"{key}={value} is {result}")
        return result
