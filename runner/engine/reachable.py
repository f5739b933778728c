"""Finds the Python values that some code can read, so that watch.py can notice when they change.

The search starts from the code's functions and modules. It follows closures, the globals that the
code names, and each object's attributes whose names the code uses anywhere.
"""

import io
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableSequence, Sequence
from functools import cache, cached_property, partial
from operator import attrgetter
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from runner.engine.refusal import is_library, is_plumbing, is_runners

MISSING = object()
PLAIN = (bool, int, float, str, bytes, type(None))

# Limits for one container and one array. `Traced.record_again` notices changes beyond them.
_MAX_ITEMS, _MAX_BYTES = 512, 2**16
_OPERATORS = "call getitem getattr float len iter contains neg add sub mul truediv matmul radd rmul"
_IMPLICIT_CALLS = {"forward", "backward", "train", *(f"__{name}__" for name in _OPERATORS.split())}
_CONTAINER_CONTENTS = {"data", "maps", "_content", "_val"}  # UserDict, ChainMap, OmegaConf
# A loss never calls these methods of its algorithm, and they would lead to the whole training loop.
_TRAINING_LOOP = {"update", "fit", "state", "columns", "diagnostics"}
_IGNORED_IN_TORCH_MODULES = {*vars(nn.Module()), "in_features", "out_features", "inplace"}
_MODULE_TABLES = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks")
_CONTENTS, _REQUIRES_GRAD = attrgetter("cell_contents"), attrgetter("requires_grad")
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_CODE = (FunctionType, type, ModuleType, staticmethod, classmethod, property)


class Place(NamedTuple):
    """Where a value is held. It is `source[key]` in a dict, and `source(key)` otherwise."""

    source: Any
    key: Any
    value: Any  # when it was found
    name: str  # for messages
    identity: tuple[int, object]
    write: Callable[[Any], object] | None = None
    is_users: bool = True  # false for runner's own globals and class attributes

    @property
    def is_variable(self) -> bool:
        """False for a property of a value, such as a list's length."""
        return not callable(self.identity[1])

    def read(self) -> Any:
        try:
            return self.source[self.key] if isinstance(self.source, dict) else self.source(self.key)
        except (LookupError, ValueError):
            return MISSING


class Reachable:
    """Everything that the functions and modules in `roots` can read."""

    def __init__(self, roots: Sequence[object]) -> None:
        self.places: list[Place] = []
        self.user_code: list[CodeType] = []
        self.user_globals: dict[int, dict[str, Any]] = {}
        self.iterators: list[str] = []
        self.generators: list[tuple[Any, str]] = [(random, "random"), (np.random, "random")]
        self.names = set(_IMPLICIT_CALLS)  # all the names that the code uses
        self.attribute_names: dict[int, set[str]] = {}  # of each object, by the id of its dict
        self._computes_names = False  # as `getattr(self, f"weight_{i}")` does
        self._seen: dict[object, object] = {}  # it keeps the objects alive, so no id is reused
        self._namespaces: list[tuple[Any, Mapping[str, Any]]] = []
        owners = [root.__self__ for root in roots if isinstance(root, MethodType)]
        self._algorithms = {cls for owner in owners for cls in type(owner).__mro__}
        for root in roots:
            self.names.add(getattr(root, "__name__", ""))  # it may call its base class's method
            self._visit(root, "")
        # An attribute may lead to more code, and so to more names. Repeat until nothing is new.
        count = -1
        while count != (count := len(self._seen)):
            for owner, namespace in self._namespaces:
                for name in self._readable(owner, namespace):
                    self._attribute(owner, namespace, name)

    def _readable(self, owner: object, namespace: Mapping[str, Any]) -> set[str]:
        names = self.names.intersection(namespace)
        if self._computes_names and not isinstance(owner, type | ModuleType):
            names |= {key for key, value in namespace.items() if isinstance(value, PLAIN)}
        return names

    def _is_new(self, key: object, keep: object) -> bool:
        is_new = key not in self._seen
        self._seen[key] = keep
        return is_new

    def _add(self, place: Place) -> None:
        if not self._is_new(place.identity, place):
            return
        if place.is_users or not isinstance(place.value, _CODE):
            self.places.append(place)
        self._visit(place.value, place.name)

    def _add_property(
        self, read: Callable[[Any], object], of: Any, name: str, undo: Any = None
    ) -> None:
        self.places.append(Place(read, of, read(of), name, (id(of), read), undo))

    def _attribute(self, owner: Any, namespace: Mapping[str, Any], key: str) -> None:
        """Adds an attribute of a class, object or module, or a global if `owner` is None."""
        identity = (id(owner if isinstance(owner, type) else namespace), key)
        if identity in self._seen:
            return
        value = namespace[key]
        if isinstance(owner, type):
            if owner in self._algorithms and key in _TRAINING_LOOP:
                return
            name, is_users = f"{owner.__name__}.{key}", not is_runners(_file_of(owner.__module__))
            write = partial(setattr, owner, key)
            self._add(Place(namespace.__getitem__, key, value, name, identity, write, is_users))
        elif isinstance(namespace, dict):
            is_global = owner is None or isinstance(owner, ModuleType)
            name = key if is_global else f"{type(owner).__name__}.{key}"
            is_users = not (is_global and is_runners(namespace.get("__file__") or ""))
            write = partial(namespace.__setitem__, key)
            self._add(Place(namespace, key, value, name, identity, write, is_users))

    def _visit(self, value: Any, name: str) -> None:
        if isinstance(value, PLAIN) or not self._is_new(id(value), value):
            return
        if isinstance(value, Tensor):
            # An optimiser's parameter must stay in its flat buffer, on any backend.
            if not isinstance(value, nn.Parameter) or value.grad is None or not value.requires_grad:
                self._add_property(Tensor.data_ptr, value, f"the memory of {name}")
            if isinstance(value, nn.Parameter):
                self._add_property(_REQUIRES_GRAD, value, f"{name}.requires_grad")
        elif isinstance(value, np.ndarray):
            if value.nbytes <= _MAX_BYTES and value.flags.writeable and not value.dtype.hasobject:
                self._add_property(
                    np.ndarray.tobytes, value, name, partial(_refill, value, value.copy())
                )
        elif isinstance(value, _GENERATORS):
            self.generators.append((value, name))
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            self.iterators.append(name)
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, type):
            self._class(value, called=True)
        elif isinstance(value, ModuleType):
            if not is_library(_file_of(value.__name__)):
                self._namespaces.append((value, vars(value)))
        elif isinstance(value, dict | list | deque | set):
            self._container(value, name)
        else:
            for part in _parts_of(value):
                self._visit(part, name)
            self._instance(value)

    def _function(self, function: FunctionType) -> None:
        code, file = function.__code__, function.__code__.co_filename
        if is_plumbing(file):
            return
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if is_library(file):  # a library's decorator may wrap the user's function
            self._visit(getattr(function, "__wrapped__", None), "")
            return
        self.names |= _names_in(code)
        if not is_runners(file):
            self.user_code.append(code)
            self.user_globals[id(function.__globals__)] = function.__globals__
            self._computes_names |= not _names_in(code).isdisjoint({"getattr", "vars", "__dict__"})
        for name in _names_in(code).intersection(function.__globals__):
            self._attribute(None, function.__globals__, name)
        for name, cell in cells.items():
            if name != "__class__":
                write = partial(setattr, cell, "cell_contents")
                place = Place(_CONTENTS, cell, MISSING, name, (id(cell), name), write)
                self._add(place._replace(value=place.read()))
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._visit(default, f"a default of {function.__name__}")

    def _class(self, cls: type, called: bool = False) -> None:
        for base in cls.__mro__:
            file = _file_of(base.__module__)
            if is_library(file) or is_plumbing(file):
                continue
            if self._is_new((base, "attributes"), base):
                self._namespaces.append((base, vars(base)))
            if called and "__init__" in vars(base):
                self._attribute(base, vars(base), "__init__")

    def _container(self, items: Any, name: str, fixed_length: bool = False) -> None:
        if not fixed_length:
            read = _hash_of_members if isinstance(items, set) else len
            self._add_property(read, items, name, partial(_refill, items, items.copy()))
        if isinstance(items, set):
            return
        source = items if isinstance(items, dict) else items.__getitem__
        keys = [*items] if isinstance(items, dict) else range(len(items))
        for key in keys[-_MAX_ITEMS:]:
            value, write = items[key], partial(items.__setitem__, key)
            label = f"{name}.{key}" if isinstance(value, Tensor | nn.Module) else f"{name}[{key!r}]"
            self._add(Place(source, key, value, label, (id(items), key), write))

    def _instance(self, value: object) -> None:
        cls, file = type(value), _file_of(type(value).__module__)
        if is_plumbing(file) or isinstance(value, torch.dtype | torch.device):
            return
        self._class(cls)
        for slot in getattr(cls, "__slots__", ()) if not is_library(file) else ():
            if not slot.startswith("__") and hasattr(value, slot):
                read, write = partial(getattr, value), partial(object.__setattr__, value, slot)
                name = f"{cls.__name__}.{slot}"
                self._add(Place(read, slot, read(slot), name, (id(value), slot), write))
        if not isinstance(attributes := getattr(value, "__dict__", None), dict):
            return
        self._namespaces.append((value, attributes))
        is_module, is_users = isinstance(value, nn.Module), not is_library(file)
        if is_users or not is_module:  # an attribute may appear later, or hide one of the class
            self.attribute_names[id(attributes)] = {*attributes}
            undo = partial(_refill, attributes, {**attributes})
            self._add_property(len, attributes, f"the attributes of {cls.__name__}", undo)
        for key in () if is_users else _CONTAINER_CONTENTS & attributes.keys():
            self._attribute(value, attributes, key)
        if not is_module:
            return
        self._attribute(value, attributes, "training")
        for table in _MODULE_TABLES:
            fixed_length = table in ("_parameters", "_buffers") and not is_users
            self._container(attributes[table], cls.__name__, fixed_length)
        for key in () if is_users else attributes.keys() - _IGNORED_IN_TORCH_MODULES:
            self._attribute(value, attributes, key)


def _parts_of(value: object) -> Sequence[object]:
    """Returns the fixed contents of a tuple, or of a wrapper around a function."""
    if isinstance(value, tuple):
        return value[:_MAX_ITEMS]
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    return [value.func] if isinstance(value, cached_property) else ()


@cache
def _names_in(code: CodeType) -> frozenset[str]:
    """Returns the names that the code uses, and its strings, which `getattr` may take."""
    inner = (_names_in(c) for c in code.co_consts if isinstance(c, CodeType))
    strings = (c for c in code.co_consts if isinstance(c, str) and c.isidentifier())
    return frozenset(code.co_names).union(strings, *inner)


def _file_of(module: str | None) -> str:
    module_file = getattr(sys.modules.get(module or ""), "__file__", None)
    return module_file or ("<frozen" if module in sys.builtin_module_names else "")


def _hash_of_members(items: set[object]) -> int:
    return hash(frozenset(items))


def _refill(items: Any, original: Any, _: object) -> None:
    if isinstance(items, np.ndarray):
        items[...] = original
        return
    items.clear()
    items.extend(original) if isinstance(items, MutableSequence) else items.update(original)
