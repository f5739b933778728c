"""Converts Gymnasium spaces to `Observations` and `Actions`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from runner.envs.actions import MAX_CHOICES, Actions
from runner.envs.batch import Floats
from runner.envs.leaves import Container, Key, Leaf
from runner.envs.observations import Field, Observations, SpaceError

_SUPPORTED = "These work: Discrete, MultiDiscrete, MultiBinary, Box, and a Dict or Tuple of them"
_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2**24, 2**53  # integers up to these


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


def _walk(
    space: Space[Any], path: tuple[Key, ...] = (), containers: tuple[Container, ...] = ()
) -> Iterator[tuple[Space[Any], tuple[Key, ...], tuple[Container, ...]]]:
    """Yields each space that holds no other, with its path and the containers along the path."""
    if isinstance(space, spaces.Dict) and len(space):
        for key, part in space.items():
            yield from _walk(part, (*path, key), (*containers, "dict"))
    elif isinstance(space, spaces.Tuple) and len(space):
        for index, part in enumerate(space):
            yield from _walk(part, (*path, index), (*containers, "tuple"))
    else:
        yield space, path, containers


def _field(space: Space[Any], path: tuple[Key, ...]) -> Field:
    if counts := _counts(space):
        return Field(_shape(space), "one_hot", path, counts=counts[0], firsts=counts[1])
    if isinstance(space, spaces.Box) and space.dtype == np.uint8:
        return Field(_shape(space), "uint8", path, high=float(space.high.max(initial=1)))
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return Field(_shape(space), "float32", path)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return Field((0,), path=path)
    name = Field((), path=path).name
    raise SpaceError(f"{name} is a {type(space).__name__} space. {_SUPPORTED}")


def observations_of(space: Space[Any]) -> Observations:
    """Leaves out the text in a Dict or Tuple, whether it is a `Text` or a space of the env's."""
    fields, texts = [], []
    for part, path, _ in _walk(space):
        if path and part.dtype is not None and part.dtype.kind in "US":
            texts.append(Field((), path=path).name)
        elif (field := _field(part, path)).size:
            fields.append(field)
    if texts and not fields:
        raise SpaceError("the observation has only text. Encode it as numbers in a wrapper")
    if not fields:
        raise SpaceError("the observation is empty. Give it a value, even a constant one")
    return Observations(tuple(fields), tuple(texts))


def bounds_of(space: Space[Any], observations: Observations) -> tuple[Floats, Floats]:
    low, high = np.zeros(observations.size, np.float32), np.ones(observations.size, np.float32)
    for field, part in zip(observations.fields, observations.slices, strict=True):
        if isinstance(box := reduce(getitem, field.path, space), spaces.Box):  # type: ignore[arg-type]
            with np.errstate(over="ignore"):
                low[part], high[part] = box.low.ravel(), box.high.ravel()
    return low, high


def _one_leaf(space: Space[Any], name: str) -> Actions:
    """Converts a space that is not nested."""
    shape, dtype = _shape(space), str(space.dtype)
    if counts := _counts(space):
        return Actions(shape, *counts, declared_dtype=dtype)
    if isinstance(space, spaces.MultiBinary):
        return Actions(shape, (2,) * int(np.prod(shape)), declared_dtype=dtype)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        raise SpaceError(f"{name} is an empty {type(space).__name__}. Remove it, or fill it")
    if not isinstance(space, spaces.Box):
        raise SpaceError(f"{name} is a {type(space).__name__} space. {_SUPPORTED}")
    low, high = _flat(space.low), _flat(space.high)
    if np.issubdtype(space.dtype, np.floating):
        return Actions(shape, low=low, high=high, declared_dtype=dtype)
    choices = tuple(last - first + 1 for first, last in zip(low, high, strict=True))
    if max(choices, default=0) <= MAX_CHOICES:
        leaf = Leaf((), shape, "discrete", 0, dtype, ordered=max(choices, default=0) > 2)
        return Actions(shape, choices, tuple(map(int, low)), declared_dtype=dtype, leaves=(leaf,))
    low = tuple(float(max(bound, -_EXACT_IN_FLOAT64)) for bound in low)
    high = tuple(float(min(bound, _EXACT_IN_FLOAT64)) for bound in high)
    leaf = Leaf((), shape, "rounded", 0, dtype)
    return Actions(shape, low=low, high=high, declared_dtype=dtype, leaves=(leaf,))


def _nested(space: Space[Any]) -> Actions:
    found = []
    for part, path, containers in _walk(space):
        name = Leaf(path, (), "discrete", 0, "").name
        if not all(isinstance(key, Key) for key in path):
            raise SpaceError(f"the keys of {name} must be strings or ints")
        one = _one_leaf(part, name)
        found.append((one, replace(one.leaves[0], path=path, containers=containers)))
    choices = tuple(count for one, _ in found for count in one.choices)
    firsts = tuple(first for one, _ in found for first in one.firsts or (0,) * len(one.choices))
    low = tuple(bound for one, _ in found for bound in one.low)
    high = tuple(bound for one, _ in found for bound in one.high)
    if low and any(abs(x) + n > _EXACT_IN_FLOAT32 for x, n in zip(firsts, choices, strict=True)):
        raise SpaceError(
            "in an action with continuous parts, a discrete part must stay within "
            f"{_EXACT_IN_FLOAT32:,} of 0. Start it at 0, and add the offset in the env"
        )
    leaves, discrete_at, continuous_at = [], 0, len(choices)
    for one, leaf in found:
        leaves.append(replace(leaf, start=discrete_at if one.choices else continuous_at))
        discrete_at, continuous_at = discrete_at + len(one.choices), continuous_at + len(one.low)
    return Actions((continuous_at,), choices, firsts, low=low, high=high, leaves=tuple(leaves))


def actions_of(space: Space[Any], masked: bool) -> Actions:
    nested = isinstance(space, spaces.Dict | spaces.Tuple)
    actions = _nested(space) if nested else _one_leaf(space, "the action")
    if not actions.parts:
        raise SpaceError("the action is empty. Give it at least one value")
    if masked and not actions.choices:
        raise SpaceError(
            "it gives an action mask, which works only with discrete actions. An integer Box is "
            f"discrete if each element has at most {MAX_CHOICES} values"
        )
    return replace(actions, masked=masked)
