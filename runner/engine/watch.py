"""The Python values that some code can read. A record freezes them, so they are compared each call.

The walk starts from the code's functions and modules. It follows closures, the globals that the
code names, and each object's attributes whose names the code uses anywhere.
"""

import dis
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

from runner.engine.refusal import UnsupportedError, is_library, is_plumbing, is_runners
from runner.extension import native

MISSING = object()
PLAIN = (bool, int, float, str, bytes, type(None))

_MOST_ITEMS, _MOST_BYTES = 512, 2**16  # of a container and an array; the backstop sees the rest
_OPERATORS = "call getitem getattr float len iter contains neg add sub mul truediv matmul radd rmul"
_CALLED_UNNAMED = {"forward", "backward", "train", *(f"__{name}__" for name in _OPERATORS.split())}
_CONTENTS_OF_CONTAINERS = {"data", "maps", "_content", "_val"}  # UserDict, ChainMap, OmegaConf
_SEEDING = {"manual_seed", "fork_rng", "set_rng_state"}
# An algorithm's loss calls none of these. Names such as `update` would lead into all its wiring.
_TRAINING_LOOP = {"update", "fit", "state", "columns", "diagnostics"}
_OF_EVERY_MODULE = {*vars(nn.Module()), "in_features", "out_features", "inplace"}  # or read by none
_MODULE_TABLES = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks")
_CONTENTS, _REQUIRES_GRAD = attrgetter("cell_contents"), attrgetter("requires_grad")
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


class Place(NamedTuple):
    """Where a value is held. It is `source[key]` in a dict, and `source(key)` otherwise."""

    source: Any
    key: Any
    value: Any
    name: str
    identity: tuple[int, object]
    write: Callable[[Any], object] | None = None
    is_users: bool = True

    @property
    def is_variable(self) -> bool:
        """And not a property of a value, such as a list's length."""
        return not callable(self.identity[1])

    def read(self) -> Any:
        try:
            return self.source[self.key] if isinstance(self.source, dict) else self.source(self.key)
        except (LookupError, ValueError):
            return MISSING


@cache
def _names_in(code: CodeType) -> frozenset[str]:
    """Strings count too, as `getattr` may take them."""
    inner = (_names_in(c) for c in code.co_consts if isinstance(c, CodeType))
    strings = (c for c in code.co_consts if isinstance(c, str) and c.isidentifier())
    return frozenset(code.co_names).union(strings, *inner)


def _file_of(module: str | None) -> str:
    module_file = getattr(sys.modules.get(module or ""), "__file__", None)
    return module_file or ("<frozen" if module in sys.builtin_module_names else "")


def _is_code(value: object) -> bool:
    return isinstance(
        value, FunctionType | type | ModuleType | staticmethod | classmethod | property
    )


class Watch:
    def __init__(self, roots: Sequence[object]) -> None:
        self.places: list[Place] = []
        self._codes: list[CodeType] = []  # of the user's functions
        self.globals: dict[int, dict[str, Any]] = {}  # and theirs
        self._iterators: list[str] = []
        self._generators: list[tuple[Any, str]] = [(random, "random"), (np.random, "random")]
        self._computes_names = False  # as `getattr(self, f"weight_{i}")` does
        self._names = set(_CALLED_UNNAMED)
        self._seen: dict[object, object] = {}  # it keeps them, so that no id is used again
        self._namespaces: list[tuple[Any, Mapping[str, Any]]] = []
        self._attribute_names: dict[int, set[str]] = {}  # of each object, by the id of its dict
        owners = [root.__self__ for root in roots if isinstance(root, MethodType)]
        self._algorithms = {cls for owner in owners for cls in type(owner).__mro__}
        for root in roots:
            self._names.add(getattr(root, "__name__", ""))  # it may call its base class's
            self._visit(root, "")
        count = -1
        while count != (count := len(self._seen)):
            for owner, namespace in self._namespaces:
                for name in self._readable(owner, namespace):
                    self._attribute(owner, namespace, name)
        self._states = [_state_of(generator) for generator, _ in self._generators]
        self.ignore(set())

    def unchanged(self) -> bool:
        return self._first_changed(0) < 0 or not any(self.changed())

    def changed(self) -> Iterator[Place]:
        index = -1
        while (index := self._first_changed(index + 1)) >= 0:
            place = self.places[index]
            names = self._attribute_names.get(id(place.key)) if place.source is len else None
            if names is None or self._names & names.symmetric_difference(place.key):
                yield place
            else:  # the code names none of the new attributes
                self.places[index] = place._replace(value=len(place.key))
                self.ignore(set())

    def ignore(self, identities: set[tuple[int, object]]) -> None:
        self.places = [place for place in self.places if place.identity not in identities]
        entries = [(None if p.source is len else p.source, p.key, p.value) for p in self.places]
        self._first_changed = native.Expectations(entries, MISSING).first_changed

    def require_repeatable(self, is_random: bool) -> None:
        """Refuses code that may keep state where no comparison would show it."""
        for name in self._iterators:
            raise UnsupportedError(f"it takes values from the iterator {name}{self._line_of(name)}")
        for line in filter(None, map(self._line_of, _SEEDING & self._names if is_random else ())):
            raise UnsupportedError(f"it seeds torch's random numbers itself{line}")

    def undo(self) -> str | None:
        """Puts back what some code has changed, and says what that was. Modes do not count."""
        reasons = []
        for place in [*self.changed()]:
            name, key = place.name, place.key if isinstance(place.key, str) else place.name
            if place.source is len and id(place.key) in self._attribute_names:
                key = min(self._attribute_names[id(place.key)].symmetric_difference(place.key))
                name = f"{name.split()[-1]}.{key}"
            if place.write:
                place.write(place.value)
            if key != "training":
                reasons.append(f"it changes {name}{self._line_of(key)}, which is Python's state")
        for (generator, name), state in zip(self._generators, self._states, strict=True):
            if not _same(_state_of(generator), state):
                _set_state(generator, state)
                line = self._line_of(name)
                reasons.append(
                    f"it draws from a generator of Python's or numpy's{line}; use torch's"
                )
        return reasons[0] if reasons else None

    def _line_of(self, name: str) -> str:
        """Where the user's code assigns to that name, or else first uses it, as " (FILE:LINE)"."""
        uses, line = [], 0
        for code in self._codes:
            starts = dict(dis.findlinestarts(code))
            for op in dis.get_instructions(code):
                line = starts.get(op.offset) or line
                if op.argval == name.rpartition(".")[2]:
                    uses.append(
                        (not op.opname.startswith("STORE"), f" ({code.co_filename}:{line})")
                    )
        return min(uses, key=lambda use: use[0])[1] if uses else ""

    def _readable(self, owner: object, namespace: Mapping[str, Any]) -> set[str]:
        names = self._names.intersection(namespace)
        if self._computes_names and not isinstance(owner, type | ModuleType):
            names |= {key for key, value in namespace.items() if isinstance(value, PLAIN)}
        return names

    def _is_new(self, key: object, keep: object) -> bool:
        is_new = key not in self._seen
        self._seen[key] = keep
        return is_new

    def _hold(self, place: Place) -> None:
        if not self._is_new(place.identity, place):
            return
        if place.is_users or not _is_code(place.value):
            self.places.append(place)
        self._visit(place.value, place.name)

    def _probe(
        self, function: Callable[[Any], object], of: Any, name: str, undo: Any = None
    ) -> None:
        self.places.append(Place(function, of, function(of), name, (id(of), function), undo))

    def _attribute(self, owner: Any, namespace: Mapping[str, Any], key: str) -> None:
        identity = (id(owner if isinstance(owner, type) else namespace), key)
        if identity in self._seen or (
            isinstance(owner, type) and owner in self._algorithms and key in _TRAINING_LOOP
        ):
            return
        if isinstance(owner, type):
            name, users = f"{owner.__name__}.{key}", not is_runners(_file_of(owner.__module__))
            write = partial(setattr, owner, key)
            self._hold(
                Place(namespace.__getitem__, key, namespace[key], name, identity, write, users)
            )
        elif isinstance(namespace, dict):
            is_global = owner is None or isinstance(owner, ModuleType)
            name = key if is_global else f"{type(owner).__name__}.{key}"
            users = not (is_global and is_runners(namespace.get("__file__") or ""))
            write = partial(namespace.__setitem__, key)
            self._hold(Place(namespace, key, namespace[key], name, identity, write, users))

    def _visit(self, value: Any, name: str) -> None:
        if isinstance(value, PLAIN) or not self._is_new(id(value), value):
            return
        if isinstance(value, Tensor):
            # An optimiser's parameter must stay in its flat buffer, on any backend.
            if not isinstance(value, nn.Parameter) or value.grad is None or not value.requires_grad:
                self._probe(Tensor.data_ptr, value, f"the memory of {name}")
            if isinstance(value, nn.Parameter):
                self._probe(_REQUIRES_GRAD, value, f"{name}.requires_grad")
        elif isinstance(value, np.ndarray):
            if value.nbytes <= _MOST_BYTES and value.flags.writeable and not value.dtype.hasobject:
                self._probe(np.ndarray.tobytes, value, name, partial(_refill, value, value.copy()))
        elif isinstance(value, _GENERATORS):
            self._generators.append((value, name))
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            self._iterators.append(name)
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
        if is_library(file):  # such as a decorator's, around the user's own
            self._visit(getattr(function, "__wrapped__", None), "")
            return
        self._names |= _names_in(code)
        if not is_runners(file):
            self._codes.append(code)
            self.globals[id(function.__globals__)] = function.__globals__
            self._computes_names |= not _names_in(code).isdisjoint({"getattr", "vars", "__dict__"})
        for name in _names_in(code).intersection(function.__globals__):
            self._attribute(None, function.__globals__, name)
        for name, cell in cells.items():
            if name != "__class__":
                write = partial(setattr, cell, "cell_contents")
                place = Place(_CONTENTS, cell, MISSING, name, (id(cell), name), write)
                self._hold(place._replace(value=place.read()))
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

    def _container(self, items: Any, name: str, fixed: bool = False) -> None:
        if not fixed:
            self._probe(
                _members if isinstance(items, set) else len,
                items,
                name,
                partial(_refill, items, items.copy()),
            )
        keys = (
            [*items]
            if isinstance(items, dict)
            else range(0 if isinstance(items, set) else len(items))
        )
        for key in keys[-_MOST_ITEMS:]:
            source = items if isinstance(items, dict) else items.__getitem__
            label = (
                f"{name}.{key}"
                if isinstance(items[key], Tensor | nn.Module)
                else f"{name}[{key!r}]"
            )
            self._hold(
                Place(
                    source,
                    key,
                    items[key],
                    label,
                    (id(items), key),
                    partial(items.__setitem__, key),
                )
            )

    def _instance(self, value: object) -> None:
        cls, file = type(value), _file_of(type(value).__module__)
        if is_plumbing(file) or isinstance(value, torch.dtype | torch.device):
            return
        self._class(cls)
        for slot in getattr(cls, "__slots__", ()) if not is_library(file) else ():
            if not slot.startswith("__") and hasattr(value, slot):
                read, write = partial(getattr, value), partial(object.__setattr__, value, slot)
                self._hold(
                    Place(
                        read, slot, read(slot), f"{cls.__name__}.{slot}", (id(value), slot), write
                    )
                )
        if not isinstance(attributes := getattr(value, "__dict__", None), dict):
            return
        self._namespaces.append((value, attributes))
        is_module, is_own = isinstance(value, nn.Module), not is_library(file)
        if is_own or not is_module:  # an attribute may appear later, or hide one of the class
            self._attribute_names[id(attributes)] = {*attributes}
            undo = partial(_refill, attributes, {**attributes})
            self._probe(len, attributes, f"the attributes of {cls.__name__}", undo)
        for key in () if is_own else _CONTENTS_OF_CONTAINERS & attributes.keys():
            self._attribute(value, attributes, key)
        if not is_module:
            return
        self._attribute(value, attributes, "training")
        for table in _MODULE_TABLES:
            self._container(
                attributes[table], cls.__name__, fixed=table in _MODULE_TABLES[:2] and not is_own
            )
        for key in () if is_own else attributes.keys() - _OF_EVERY_MODULE:
            self._attribute(value, attributes, key)


def _parts_of(value: object) -> Sequence[object]:
    """What a wrapper of code, or a tuple, holds for good."""
    if isinstance(value, tuple):
        return value[:_MOST_ITEMS]
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    return [value.func] if isinstance(value, cached_property) else ()


def _members(items: set[object]) -> int:
    return hash(frozenset(items))


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.setstate(state) if hasattr(generator, "setstate") else generator.set_state(state)


def _same(a: object, b: object) -> bool:
    """Of two states, which may hold arrays."""
    if isinstance(a, dict) and isinstance(b, dict):
        a, b = tuple(a.values()), tuple(b.values())
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) < 10:
        return all(map(_same, a, b))
    return bool(np.all(a == b))


def _refill(items: Any, original: Any, _: object) -> None:
    if isinstance(items, np.ndarray):
        items[...] = original
        return
    items.clear()
    items.extend(original) if isinstance(items, MutableSequence) else items.update(original)
