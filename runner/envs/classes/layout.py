"""Says where an object's attributes lie in raw memory, for compiled and uncompiled code alike."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from runner.envs.classes.generator import Generator
from runner.errors import nearest

Bytes = NDArray[np.uint8]
WORD = 8  # each attribute starts at a multiple of this many bytes


@dataclass(frozen=True)
class Slot:
    form: Literal["number", "tuple", "array"]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int
    writable: bool

    @property
    def end(self) -> int:
        return self.offset + -(-math.prod(self.shape) * self.dtype.itemsize // WORD) * WORD

    def view(self, memory: Bytes) -> NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, memory, self.offset)


def is_storable(value: object) -> bool:
    """Whether a value is a number or an array of numbers, of a type that Numba has."""
    if not isinstance(value, bool | int | float | np.generic | np.ndarray):
        return False
    dtype = np.asarray(value).dtype
    return dtype.kind in "biuf" and dtype != np.float16 and dtype.isnative


def allocate(
    values: Mapping[str, Any], offset: int = 0, writable: bool = True
) -> tuple[dict[str, Slot], int]:
    """Returns a slot for each value, from `offset` on, and the offset after the last."""
    slots = {}
    for name, value in values.items():
        array = np.asarray(value)
        form: Any = "number" if not array.ndim else "tuple" if isinstance(value, tuple) else "array"
        slots[name] = Slot(form, array.dtype, array.shape, offset, writable)
        offset = slots[name].end
    return slots, offset


def packed(slots: Mapping[str, Slot], values: Mapping[str, Any], size: int) -> Bytes:
    memory = np.zeros(size, np.uint8)
    for name, value in values.items():
        slots[name].view(memory)[...] = value
    return memory


@dataclass(frozen=True)
class Layout:
    cls: type
    slots: dict[str, Slot]  # in each object's own bytes
    size: int
    tables: dict[str, Slot]  # in bytes that all objects share
    constants: dict[str, Any]  # the instance's other attributes

    def members(self) -> dict[str, Any]:
        """Returns the methods, properties and constants, which become part of compiled code."""
        found = class_members(self.cls) | self.constants
        return {name: found[name] for name in found.keys() - {*self.slots, *self.tables}}

    def why_not_assignable(self, name: str, is_float: bool) -> str | None:
        owner, slot = self.cls.__name__, self.slots.get(name)
        if slot and slot.writable:
            if is_float and slot.dtype.kind != "f":
                return (
                    f"self.{name} holds {slot.dtype}, but is given a float. Declare it as a float, "
                    "or convert the value with int()"
                )
            return None
        if slot or name in self.tables or name in self.members():
            return f"self.{name} is a constant. To make it state, annotate it in the class {owner}"
        return self.why_missing(name)

    def why_missing(self, name: str) -> str:
        if self.cls is Generator:
            methods = sorted(method for method in self.members() if method[0] != "_")
            return f"rng has no method '{name}'. It has {', '.join(methods)}"
        guess = nearest(name, [known for known in self.slots if not known.startswith("_")])
        hint = f" Did you mean '{guess}'?" if guess else ""
        return (
            f"{self.cls.__name__} has no state named '{name}'.{hint} Declare state in the class, "
            f"as in `{name}: float`"
        )


def class_members(cls: type) -> dict[str, Any]:
    return {name: inspect.getattr_static(cls, name) for name in dir(cls) if name[:2] != "__"}
