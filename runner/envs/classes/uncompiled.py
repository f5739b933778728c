"""Runs a `runner.Env` in plain Python, on the same memory that its compiled form would use."""

import ctypes
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from runner.envs.classes.blueprint import Blueprint
from runner.envs.classes.layout import Layout, Slot
from runner.envs.classes.tiles import ObjectAt, tile_function
from runner.envs.observations import SpaceError

# The exception that each thread's latest call of a tile function ended with.
FAULTS: dict[int, BaseException] = {}
_FROZEN: dict[type, Any] = {list: tuple, dict: MappingProxyType, set: frozenset}


@dataclass(frozen=True)
class TileFunction:
    address: int
    owner: object  # keeps the code at that address alive
    interpreted: bool


def _array_at(address: int, shape: tuple[int, ...], dtype: Any) -> Any:
    size = int(math.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(int(address)))


def _reader(slot: Slot, base: str) -> Callable[[Any], Any]:
    if slot.form == "number":
        at = np.ctypeslib.as_ctypes_type(slot.dtype).from_address
        return lambda self: at(vars(self)[base] + slot.offset).value

    def read(self: Any) -> Any:
        array = _array_at(vars(self)[base] + slot.offset, slot.shape, slot.dtype)
        array.flags.writeable = slot.writable
        return tuple(array.tolist()) if slot.form == "tuple" else array

    return read


def _frozen(value: Any) -> Any:
    """All worlds share a constant, so none may append to it."""
    return _FROZEN[type(value)](value) if type(value) in _FROZEN else value


def object_maker(layout: Layout) -> ObjectAt:
    """Makes instances of the class whose attributes are read from and written to raw memory."""

    def assign(self: Any, name: str, value: Any) -> None:
        if problem := layout.why_not_assignable(name, np.asarray(value).dtype.kind == "f"):
            raise AttributeError(problem)
        slot = layout.slots[name]
        _array_at(self._own + slot.offset, slot.shape, slot.dtype)[...] = np.asarray(value)

    members = {k: _frozen(v) for k, v in layout.members().items() if type(v) in _FROZEN}
    constants = {name: _frozen(value) for name, value in layout.constants.items()}
    members |= {name: property(_reader(slot, "_own")) for name, slot in layout.slots.items()}
    members |= {name: property(_reader(slot, "_shared")) for name, slot in layout.tables.items()}
    backed = type(layout.cls.__name__, (layout.cls,), {**members, "__setattr__": assign})

    def object_at(address: int, tables: int) -> Any:
        made: Any = object.__new__(backed)
        vars(made).update(constants, _own=int(address), _shared=int(tables))
        return made

    return object_at


def uncompiled(blueprint: Blueprint) -> TileFunction:
    makers = object_maker(blueprint.layout), object_maker(blueprint.generator)
    run = tile_function(blueprint, *makers, _array_at)

    def guarded(address: int) -> int:
        try:
            run(address)
        except BaseException as error:
            FAULTS[threading.get_ident()] = _explained(error, blueprint)
            return 0
        return 1

    callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(guarded)
    return TileFunction(ctypes.cast(callback, ctypes.c_void_p).value or 0, callback, True)


def _explained(error: BaseException, blueprint: Blueprint) -> BaseException:
    """An exception with no frame of the user's comes from what one of their methods returned."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    code = trace.tb_frame.f_code if trace else None
    in_tiles = (
        code and code.co_filename == tile_function.__code__.co_filename and code.co_name[0] != "_"
    )
    is_about_values = isinstance(error, TypeError | ValueError)
    return SpaceError(wrong_result(blueprint)) if in_tiles and is_about_values else error


def wrong_result(blueprint: Blueprint) -> str:
    result = (
        "terminated, one bool" if blueprint.joint else "(reward, terminated), a number and a bool"
    )
    metrics = ", and each metric must be a number" if blueprint.metrics else ""
    return f"step must always return {result}{metrics}"
