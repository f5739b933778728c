"""Python values that have changed during training, as inputs of a record.

While the code is recorded, a tensor stands in for each. The record then reads that tensor, so a
number on a schedule needs no new record. Arithmetic on such numbers alone is repeated in Python,
and a branch on one becomes a condition that is tested whenever the number changes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from runner.engine.recording import ScalarCall
from runner.engine.watch import Place


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def can_stand_in(place: Place) -> bool:
    """For a number, or for a tensor that was replaced by another like it."""
    old, new = place.value, place.read()
    if place.write is None or callable(place.identity[1]):
        return False
    return _alike(old, new) and not isinstance(new, nn.Parameter)


def _alike(old: object, new: object) -> bool:
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        return (old.shape, old.dtype) == (new.shape, new.dtype) and not new.requires_grad
    return _is_number(old) and _is_number(new)


class _TakingTensors:
    """`math` or `numpy`, with torch's function of the same name where an argument is a tensor."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        original = getattr(self._module, name)
        if not callable(original) or isinstance(original, type) or not hasattr(torch, name):
            return original

        def function(*arguments: Any, **keywords: Any) -> Any:
            if not any(isinstance(argument, Tensor) for argument in arguments):
                return original(*arguments, **keywords)
            tensors = (torch.as_tensor(argument, dtype=torch.float64) for argument in arguments)
            return getattr(torch, name)(*tensors, **keywords)

        return function


class StandIns:
    def __init__(self, places: Sequence[Place], modules: Sequence[Place]) -> None:
        self.places = places
        self.calls: Sequence[ScalarCall] = ()
        self._values = [place.read() for place in places]
        self.tensors = [
            value.clone()
            if isinstance(value, Tensor)
            else torch.tensor(float(value), dtype=torch.float64)
            for value in self._values
        ]
        self.numbers = [t for t, x in zip(self.tensors, self._values, strict=True) if _is_number(x)]
        self._modules = [
            m for m in modules if m.value.__name__ in ("math", "numpy") and self.numbers
        ]
        self._holds = True

    @contextmanager
    def in_place(self) -> Iterator[None]:
        places = [*self.places, *self._modules]
        originals = [place.read() for place in places]
        _write(places, [*self.tensors, *(_TakingTensors(m.value) for m in self._modules)])
        try:
            yield
        finally:
            _write(places, originals)

    def displaced(self) -> list[Place]:
        """Within `in_place`: those that the code has assigned to."""
        return [
            p for p, tensor in zip(self.places, self.tensors, strict=True) if p.read() is not tensor
        ]

    def refresh(self) -> bool:
        """Takes in the present values. Returns whether the record's branches still hold."""
        changed = False
        for i, place in enumerate(self.places):
            old, new = self._values[i], place.read()
            if new is old and not isinstance(new, Tensor):
                continue
            if not _alike(old, new):
                return False
            self._values[i], changed = new, True
            self.tensors[i].copy_(new) if isinstance(new, Tensor) else self.tensors[i].fill_(
                float(new)
            )
        if changed:
            self._holds = all(map(_repeat, self.calls))
        return self._holds


def _write(places: Sequence[Place], values: Sequence[object]) -> None:
    for place, value in zip(places, values, strict=True):
        assert place.write
        place.write(value)


def _repeat(call: ScalarCall) -> bool:
    result = call.op(*call.arguments, **call.keywords)
    if not isinstance(call.result, Tensor):
        return bool(result == call.result)
    call.result.copy_(result)
    return True
