"""Teaches Numba about objects whose attributes lie in raw memory, as a `Layout` says."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils, errors
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import populate_array

from runner.envs.classes.layout import Layout, Slot
from runner.envs.classes.tiles import ObjectAt


def _advice(text: str) -> Exception:
    """Numba quotes this error inside one of its own, where advice.py finds it by its mark."""
    error: Exception = errors.TypingError(f"[advice] {text}")
    return error


class ObjectType(types.Type):  # type: ignore[misc]
    """A value of this type is two addresses: that of its own bytes, and that of the tables."""

    layout: Layout

    def slot(self, name: str) -> Slot | None:
        return self.layout.slots.get(name) or self.layout.tables.get(name)


def _type_of(slot: Slot) -> Any:
    element = numba.from_dtype(slot.dtype)
    if slot.form == "array":
        return types.Array(element, len(slot.shape), "C", readonly=not slot.writable)
    return types.UniTuple(element, slot.shape[0]) if slot.form == "tuple" else element


def _pointer(context: Any, builder: Any, owner: ObjectType, value: Any, name: str) -> Any:
    slot: Any = owner.slot(name)
    base = builder.extract_value(value, int(name not in owner.layout.slots))
    start = builder.inttoptr(base, cgutils.voidptr_t)
    held = _type_of(slot).dtype if slot.form == "array" else _type_of(slot)
    address = builder.gep(start, [cgutils.intp_t(slot.offset)])
    return builder.bitcast(address, context.get_data_type(held).as_pointer())


@extending.infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = ObjectType

    def generic_resolve(self, owner: ObjectType, name: str) -> Any:
        if slot := owner.slot(name):
            return _type_of(slot)
        if name not in owner.layout.members():
            raise _advice(owner.layout.why_missing(name))
        return None


def _load(context: Any, builder: Any, owner: ObjectType, value: Any, name: str) -> Any:
    slot: Any = owner.slot(name)
    pointer, kind = _pointer(context, builder, owner, value, name), _type_of(slot)
    if slot.form != "array":
        return context.unpack_value(builder, kind, pointer)
    array = context.make_array(kind)(context, builder)
    strides = [slot.dtype.itemsize * int(np.prod(slot.shape[i + 1 :])) for i in range(kind.ndim)]
    shape, strides = ([cgutils.intp_t(n) for n in numbers] for numbers in (slot.shape, strides))
    populate_array(array, pointer, shape, strides, slot.dtype.itemsize, meminfo=None)
    return array._getvalue()


def _store(typing: Any, owner: Any, literal: Any, value: Any) -> Any:
    """Types and lowers `owner.NAME = value`. An array comes here only after `+=` or the like."""
    if not isinstance(literal, types.StringLiteral):
        return None
    if not isinstance(owner, ObjectType):
        raise _advice(f"only attributes of self can be assigned, and not .{literal.literal_value}")
    name, element = literal.literal_value, getattr(value, "dtype", value)
    parts = value.types if isinstance(value, types.BaseTuple) else [element]
    is_float = any(isinstance(part, types.Float) for part in parts)
    if problem := owner.layout.why_not_assignable(name, is_float):
        raise _advice(problem)
    slot = owner.layout.slots[name]
    kind = _type_of(slot)
    if typing.can_convert(value, kind) is None:
        raise _advice(f"self.{name} holds {kind}, but is given {types.unliteral(value)}")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if slot.form != "array":
            pointer = _pointer(context, builder, owner, arguments[0], name)
            given = context.cast(builder, arguments[2], value, kind)
            context.pack_value(builder, kind, given, pointer)
        return context.get_dummy_value()

    return types.none(owner, literal, value), generate


def _void_pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.intp), generate


extending.lower_getattr_generic(ObjectType)(_load)
store = extending.intrinsic(prefer_literal=True)(_store)
void_pointer = extending.intrinsic(_void_pointer)


def array_at(address: int, shape: tuple[int, ...], dtype: Any) -> Any:
    return numba.carray(void_pointer(address), shape, dtype)


def object_type(layout: Layout, tag: str) -> ObjectType:
    """Makes a new class of types each time, because Numba registers methods by class."""
    kind = type("LaidOut", (ObjectType,), {"layout": layout})
    pair = types.UniTuple(types.intp, 2)
    extending.register_model(kind)(lambda manager, _: manager[pair].__class__(manager, pair))
    made: ObjectType = kind(f"{layout.cls.__name__}{tag}")
    return made


def object_maker(kind: ObjectType) -> ObjectAt:
    def object_at(_: Any, own: Any, tables: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return cgutils.pack_array(builder, arguments)

        return kind(types.intp, types.intp), generate

    made: ObjectAt = extending.intrinsic(object_at)
    return made


def add_members(kind: ObjectType, members: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """`members` come from a `Snapshot`, which has wrapped each function in `numba.njit`."""
    for name, member in members.items():
        if isinstance(member, property):
            overload, function = extending.overload_attribute, member.fget.py_func  # type: ignore[union-attr]
        elif isinstance(member, numba.core.dispatcher.Dispatcher):
            overload, function = extending.overload_method, member.py_func
        else:
            value = member.__func__ if isinstance(member, staticmethod) else member
            overload, function = extending.overload_attribute, _returning(value)
        overload(type(kind), name, jit_options=options, strict=False)(_choosing(function))


def _returning(value: object) -> Callable[[object], object]:
    return lambda self: value


def _choosing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba asks this function for an implementation, and reads the arguments' names from it."""
    return functools.wraps(function)(lambda *_, **__: function)
