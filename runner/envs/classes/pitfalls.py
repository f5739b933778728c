"""Finds code that would compile, but would not do what it does in a plain Python object."""

import dis
import random
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from runner.envs.classes.snapshot import Snapshot, place
from runner.envs.observations import SpaceError

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_IN_PLACE = ("SWAP", "ROT_TWO")  # `self.a += b` has one of these before it stores


def refuse_pitfalls(snapshot: Snapshot, arrays: Collection[str]) -> None:
    """`arrays` names the arrays in the state. The error lists every such line."""
    found = [each for code, scope in snapshot.codes for each in _pitfalls(code, scope, arrays)]
    if found:
        lines = dict.fromkeys(f"{place(*where)}\n{advice}" for where, advice in found)
        raise SpaceError("some code must change. See " + ".\nSee ".join(lines))


def _pitfalls(
    code: CodeType, scope: Mapping[str, Any], arrays: Collection[str]
) -> Iterator[tuple[tuple[str, int], str]]:
    writes = code.co_name in ("observe", "mask") and code.co_varnames[:1] == ("self",)
    out = code.co_varnames[code.co_argcount - 1] if writes else None
    lines, line = dict(dis.findlinestarts(code)), code.co_firstlineno
    value: Any = None
    previous = None
    for now in dis.get_instructions(code):
        name, line = now.argval, lines.get(now.offset) or line
        if now.opname == "LOAD_GLOBAL":
            value = scope.get(name)
        else:
            is_member = now.opname in ("LOAD_ATTR", "LOAD_METHOD") and type(value) is ModuleType
            value = getattr(value, name, None) if is_member else None
        where = code.co_filename, line
        if _is_other_generator(value):  # a run could neither seed nor save it
            yield where, "Take random numbers from the argument `rng`, and pass that on to helpers"
        if now.opname == "STORE_ATTR" and name in arrays and previous not in _IN_PLACE:
            # Copying here would also change an earlier `old = self.NAME`, which Python does not.
            yield where, f"An array of the state stays in its place. Write self.{name}[:] = VALUES"
        if now.opname == "STORE_FAST" and name == out and previous != "in place":
            yield (
                where,
                f"This replaces `{out}`, and runner does not see it. Write {out}[:] = VALUES",
            )
        in_place = now.opname.startswith("INPLACE") or now.argrepr.endswith("=")
        previous = "in place" if in_place and "COMPARE" not in now.opname else now.opname


def _is_other_generator(value: object) -> bool:
    owner = getattr(value, "__self__", value) if callable(value) else value
    return value is random or value is np.random or isinstance(owner, _GENERATORS)
