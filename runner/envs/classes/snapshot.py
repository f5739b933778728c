"""Copies and hashes all the code and constants that an env's methods can reach.

The compiler sees only the copy, and the hash names its result in the cache. So whatever the
compiler has used is in the hash, and no edit can be hidden.
"""

import builtins
import dis
import enum
import hashlib
import inspect
import linecache
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from runner.envs.classes.base import is_subclass

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "numba"}
_PLAIN = (bool, int, float, complex, str, bytes, type(None), range, slice, np.generic, np.dtype)
# Numba can call these, but their code is out of our sight.
_OPAQUE = ("numba", "ctypes", "cffi", "_cffi_backend")
_MISSING = object()
_LONGEST_TUPLE = 64


def place(filename: str, line: int) -> str:
    """Describes a line of the user's code, and quotes it."""
    text = linecache.getline(filename, line).strip()
    return f"{filename}, line {line}:" + (f"\n    {text}" if text else "")


def _is_library(value: object) -> bool:
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    top = str(home).partition(".")[0]
    # A user's own file may have the name of a standard module, such as queue.py.
    path = getattr(sys.modules.get(top), "__file__", None) or sys.base_prefix
    return top in _LIBRARIES and (top[:3] == "num" or path.startswith(sys.base_prefix))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


class Snapshot:
    """`jit` is applied to each copy of a function. `tag` makes the copies' names unique."""

    def __init__(
        self, jit: Callable[[Any], Any] = lambda function: function, tag: str = ""
    ) -> None:
        self.is_complete = True  # false if the code reaches something that cannot be hashed
        self.places: list[object] = []  # where each function's lines are, which errors report
        self.codes: list[tuple[CodeType, Mapping[str, Any]]] = []  # each with its globals
        self._jit, self._tag, self._hash = jit, tag, hashlib.sha256()
        self._names: set[str] = set()  # every attribute that any of the code names
        self._copies: dict[int, tuple[int, Any, Any]] = {}  # by id: its number, itself, its copy
        self._namespaces: list[tuple[Callable[[str, Any], Any], dict[str, Any]]] = []

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def note(self, *facts: object) -> None:
        self._hash.update(repr(facts).encode())

    def note_code(self, whole: CodeType) -> None:
        for code in _codes(whole):
            constants = [
                sorted(map(repr, each)) if isinstance(each, frozenset) else each
                for each in code.co_consts
                if not isinstance(each, CodeType)
            ]
            self.note(code.co_code, code.co_names, code.co_varnames, code.co_argcount, constants)
            self.note(code.co_freevars, getattr(code, "co_exceptiontable", b""))
            self.places.append((code.co_filename, [*code.co_lines()]))

    def members(self, given: Mapping[str, Any], roots: Iterable[str] = ()) -> dict[str, Any]:
        """Returns a dict that `finish` fills with copies of the members that the code names."""
        self._names.update(roots)
        self._namespaces.append((given.get, copies := dict[str, Any]()))
        return copies

    def finish(self) -> None:
        """An attribute may lead to more code, and so to more names. Repeats until none is new."""
        done: set[tuple[int, str]] = set()
        while pairs := {(i, n) for i in range(len(self._namespaces)) for n in self._names} - done:
            done |= pairs
            for index, name in sorted(pairs):
                look_up, copies = self._namespaces[index]
                if (value := look_up(name, _MISSING)) is not _MISSING:
                    self.note(index, name)
                    copies[name] = self.copy(value)

    def copy(self, value: Any) -> Any:
        if id(value) in self._copies:
            self.note("again", self._copies[id(value)][0])
            return self._copies[id(value)][2]
        self.note(type(value).__name__)
        if isinstance(value, enum.Enum | enum.EnumMeta):
            kind: Any = value if isinstance(value, type) else type(value)
            self.note(value, [(member.name, member.value) for member in kind])
        elif isinstance(value, _PLAIN):
            self.note(value)
        elif isinstance(value, np.ndarray):
            self.note(value.dtype, value.shape, value.flags.c_contiguous)
            self._hash.update(b"" if value.dtype.hasobject else value.tobytes())
        elif isinstance(value, tuple | list):
            return self._sequence(value)
        elif isinstance(value, property):
            return property(self.copy(value.fget))
        elif isinstance(value, staticmethod):
            return staticmethod(self.copy(value.__func__))
        elif is_subclass(value, tuple):  # a class of named tuples
            self.note(getattr(value, "_fields", ()), getattr(value, "_field_defaults", ()))
        elif type(value).__module__.startswith(_OPAQUE):
            return self._numbas(value)
        elif (callable(value) or isinstance(value, ModuleType)) and _is_library(value):
            self.note(getattr(value, "__module__", ""), getattr(value, "__name__", ""))
        elif isinstance(value, FunctionType):
            return self._function(value)
        elif isinstance(value, np.ufunc) or inspect.isbuiltin(value):
            self.note(value.__name__)
        elif hasattr(value, "__dict__") and not inspect.isroutine(value):
            return self._namespace(value)
        return value

    def _remember(self, value: object, copy: Any) -> Any:
        self._copies[id(value)] = len(self._copies), value, copy
        return copy

    def _sequence(self, value: Any) -> Any:
        """Numba has no constant lists, so a list becomes a tuple, or an array if it is long."""
        self.note(len(value), getattr(value, "_fields", ()))
        items = [self.copy(item) for item in value]
        if hasattr(value, "_make"):
            return value._make(items)
        if items and {*map(type, items)} <= {int, float} and isinstance(value, list):
            table = np.array(items)  # gives all items one type, so that any int can index them
            return table if len(items) > _LONGEST_TUPLE else tuple(table.tolist())
        return tuple(items)

    def _numbas(self, value: Any) -> Any:
        if isinstance(function := getattr(value, "py_func", None), FunctionType):  # from @njit
            return self.copy(function)
        self.is_complete &= not callable(value) or type(value).__name__ == "_Intrinsic"
        return value

    def _namespace(self, value: object) -> ModuleType:
        """A module, a class or an object of settings becomes a module, which Numba can read."""
        copy: ModuleType = self._remember(value, ModuleType(f"copy_{len(self._copies)}{self._tag}"))
        vars(copy)["__call__"] = None  # without it, Numba loses the line of a call to a class

        def look_up(name: str, default: Any) -> Any:
            found = inspect.getattr_static(value, name, default)
            return found.__func__ if isinstance(found, staticmethod) else found

        self._namespaces.append((look_up, vars(copy)))
        return copy

    def _function(self, function: FunctionType) -> Any:
        code, scope = function.__code__, {"__name__": __name__, "__builtins__": builtins}
        cells = tuple(CellType() for _ in code.co_freevars)
        defaults = self.copy(function.__defaults__)
        copy = FunctionType(code, scope, function.__name__, defaults, cells)
        copy.__qualname__ = f"{function.__name__}_{len(self._copies)}{self._tag}"
        compiled = self._remember(function, self._jit(copy))
        self.note_code(code)
        for name, cell, old in zip(
            code.co_freevars, cells, function.__closure__ or (), strict=True
        ):
            cell.cell_contents = None if name == "__class__" else self.copy(old.cell_contents)
        for inner in _codes(code):
            self._names.update(inner.co_names)
            self.codes.append((inner, function.__globals__))
            for now in dis.get_instructions(inner):
                if now.opname == "LOAD_GLOBAL" and now.argval in function.__globals__:
                    scope[now.argval] = self.copy(function.__globals__[now.argval])
        return compiled
