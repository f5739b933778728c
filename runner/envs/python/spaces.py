"""Converts Gymnasium spaces to `Observations` and `Actions`."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from runner.envs.actions import Actions
from runner.envs.batch import Floats
from runner.envs.observations import Field, Observations, SpaceError


def _flat(values: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(values).tolist())


def _shape(space: Space[Any]) -> tuple[int, ...]:
    return tuple(map(int, space.shape or ()))


def _counts(space: Space[Any]) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """Returns the number of values and the first value of each element of a discrete space."""
    if isinstance(space, spaces.Discrete):
        return _flat(space.n), _flat(space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return _flat(space.nvec), _flat(space.start)
    return None


def _fields(space: Space[Any], path: tuple[str | int, ...]) -> Iterator[Field]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _fields(part, (*path, key))
    elif counts := _counts(space):
        yield Field(_shape(space), "one_hot", path, counts=counts[0], firsts=counts[1])
    elif isinstance(space, spaces.Box) and space.dtype == np.uint8:
        yield Field(_shape(space), "uint8", path, high=float(space.high.max(initial=1)))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        yield Field(_shape(space), "float32", path)
    else:
        raise SpaceError(
            f"{Field((), path=path).name} is a {type(space).__name__} space. These work: Box, "
            "Discrete, MultiDiscrete, MultiBinary, and a Dict or Tuple of them"
        )


def observations_of(space: Space[Any]) -> Observations:
    fields = tuple(field for field in _fields(space, ()) if field.size)
    if not fields:
        raise SpaceError("the observation is empty. Give it a value, even a constant one")
    return Observations(fields)


def bounds_of(space: Space[Any], observations: Observations) -> tuple[Floats, Floats]:
    low, high = np.zeros(observations.size, np.float32), np.ones(observations.size, np.float32)
    for field, part in zip(observations.fields, observations.slices, strict=True):
        if isinstance(box := reduce(getitem, field.path, space), spaces.Box):  # type: ignore[arg-type]
            with np.errstate(over="ignore"):
                low[part], high[part] = box.low.ravel(), box.high.ravel()
    return low, high


def actions_of(space: Space[Any], masked: bool) -> Actions:
    shape, dtype = _shape(space), str(space.dtype)
    if counts := _counts(space):
        return Actions(shape, *counts, masked=masked, declared_dtype=dtype)
    if isinstance(space, spaces.MultiBinary):
        return Actions(shape, (2,) * int(np.prod(shape)), masked=masked, declared_dtype=dtype)
    if not isinstance(space, spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise SpaceError(
            f"the action space is {space}. These work: Discrete, MultiDiscrete, MultiBinary, and "
            "a Box of floats"
        )
    if masked:
        raise SpaceError("it gives an action mask, which works only with discrete actions")
    return Actions(shape, low=_flat(space.low), high=_flat(space.high), declared_dtype=dtype)
