"""Turns Python values that change during training into inputs of a record.

While the code is recorded, a stand-in replaces each such value: a `Changing` for a number, and a
copy for a tensor that gets replaced. So a value on a schedule needs no new record.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

from runner.engine.changing_numbers import Changing, FollowingFloat, Formulas, following, is_number
from runner.engine.reachable import Place
from runner.engine.watch import Watch


def can_stand_in(place: Place) -> bool:
    new = place.read()
    return place.is_variable and _alike(place.value, new) and not isinstance(new, nn.Parameter)


def _alike(old: object, new: object) -> bool:
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        return (old.shape, old.dtype) == (new.shape, new.dtype) and not new.requires_grad
    return is_number(old) and is_number(new)


def _is_arithmetic(value: object) -> bool:
    """Whether it is a function of `math` or numpy."""
    name = getattr(value, "__name__", "")
    listed = isinstance(name, str) and any(vars(m).get(name) is value for m in (math, np))
    return listed and callable(value) and not isinstance(value, type)


class _Following:
    """Wraps `math` or numpy, so that its functions accept a `Changing`."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        return following(value) if _is_arithmetic(value) else value


class StandIns:
    def __init__(self, places: Sequence[Place], watch: Watch) -> None:
        self.places, self.formulas = places, Formulas()
        self._values = [place.read() for place in places]
        self.stand_ins: list[Any] = [
            x.clone() if isinstance(x, Tensor) else Changing(self.formulas, x) for x in self._values
        ]
        self._substitutes = [*zip(places, self.stand_ins, strict=True)]
        for place in watch.places if places else ():
            if place.is_variable and (place.value is math or place.value is np):
                self._substitutes.append((place, _Following(place.value)))
            elif place.is_variable and _is_arithmetic(place.value):
                self._substitutes.append((place, following(place.value)))
        namespaces = watch.reachable.user_globals.values() if places else ()
        self._globals = [namespace for namespace in namespaces if "float" not in namespace]
        self._holds, self._stale = True, False

    @contextmanager
    def in_place(self, keep_formulas: bool) -> Iterator[None]:
        """Installs the stand-ins. Only the record that becomes the plan keeps its formulas."""
        originals = [(place, place.read()) for place, _ in self._substitutes]
        kept, self.formulas.steps = self.formulas.steps, []
        _write(self._substitutes)
        for namespace in self._globals:
            namespace["float"] = FollowingFloat
        try:
            yield
        finally:
            _write(originals)
            for namespace in self._globals:
                del namespace["float"]
            if not keep_formulas:
                self.formulas.steps = kept

    def are_untouched(self, written: set[int]) -> bool:
        """Returns whether the code left the stand-ins alone. Call it within `in_place`.

        `written` holds the addresses of the tensors that the code changed.
        """
        tensors = {x.data_ptr() for x in self.stand_ins if isinstance(x, Tensor)}
        return all(place.read() is x for place, x in self._substitutes) and not tensors & written

    def refresh(self) -> bool:
        """Reads the current values. Returns whether the record is still valid for them."""
        for i, place in enumerate(self.places):
            old, new = self._values[i], place.read()
            if new is old and not isinstance(new, Tensor):
                continue
            if not _alike(old, new):
                return False
            if isinstance(new, Tensor):
                self.stand_ins[i].copy_(new)
            else:
                self._values[i], self.stand_ins[i].value, self._stale = new, new, True
        if self._stale:  # also after an earlier call that returned early
            self._holds, self._stale = self.formulas.repeat(), False
        return self._holds


def _write(pairs: Sequence[tuple[Place, object]]) -> None:
    for place, value in pairs:
        assert place.write
        place.write(value)
