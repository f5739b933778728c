"""The observation space. Every kind of observation is stored as one flat row per env."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

_MIN_PICTURE_SIDE = 16


class SpaceError(ValueError):
    """A value does not fit its space. The code that catches this adds the env's name."""


@dataclass(frozen=True)
class Field:
    """One array of an observation."""

    shape: tuple[int, ...]
    kind: Literal["float32", "uint8", "one_hot"] = "float32"
    path: tuple[str | int, ...] = ()  # the keys and positions that lead to it
    high: float = 1  # of a uint8 field
    counts: tuple[int, ...] = ()  # one_hot: the number of values of each element
    firsts: tuple[int, ...] = ()  # one_hot: the first value of each element

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def element_name(self, flat_index: int | np.integer[Any]) -> str:
        index = [int(i) for i in np.unravel_index(flat_index, self.shape)]
        return f"{self.name}{index or ''}"

    @property
    def size(self) -> int:
        return sum(self.counts) or math.prod(self.shape)

    @property
    def is_image(self) -> bool:
        """Whether a convolution can take this field."""
        return self.kind != "one_hot" and len(self.shape) in (2, 3, 4)

    @property
    def picture_axes(self) -> tuple[int, ...]:
        """The height and width axes if this is clearly a picture (uint8, two long sides)."""
        long = tuple(axis for axis, side in enumerate(self.shape) if side >= _MIN_PICTURE_SIDE)
        return long if self.kind == "uint8" and len(long) == 2 else ()

    def with_flags_as_floats(self) -> "Field":
        """Bytes of 0 or 1 mean the same as floats, which is how a Box of bools is stored."""
        return replace(self, kind="float32") if (self.kind, self.high) == ("uint8", 1) else self

    def pick(self, observation: Any) -> NDArray[Any]:
        try:
            for key in self.path:
                observation = observation[key]
        except (LookupError, TypeError):
            raise SpaceError(f"{self.name} is missing") from None
        try:
            values = np.asarray(observation)
            if values.dtype == object:  # such as a row of a table whose columns differ in type
                values = np.asarray(values.tolist())
        except (TypeError, ValueError):
            values = np.asarray(None)
        if values.dtype.kind not in "biuf":
            raise SpaceError(
                f"{self.name} must be an array of numbers, not a {type(observation).__name__}"
            )
        return values

    def write(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        """Checks `values[..., *shape]` and flattens them into `out[..., size]`."""
        batch = out.shape[:-1]
        if values.shape != batch + self.shape and not self._fits(values.shape, batch):
            raise SpaceError(
                f"{self.name} must have shape {[*batch, *self.shape]}, not {[*values.shape]}"
            )
        values = values.reshape(*batch, math.prod(self.shape))
        if self.kind == "one_hot":
            places = self._indices(values, np.array(self.firsts), np.array(self.counts))
            out[...] = 0
            np.put_along_axis(out, places + np.cumsum([0, *self.counts[:-1]]), 1, -1)
        elif self.kind == "uint8":
            out[...] = values if values.dtype == np.uint8 else self._indices(values, 0, 256)
        else:
            with np.errstate(over="ignore"):
                out[...] = values
            self.require_finite(out)

    def _fits(self, given: tuple[int, ...], batch: tuple[int, ...]) -> bool:
        """Whether another shape holds the same values. Axes in another order would mix them up."""
        theirs, ours = ([n for n in s if n != 1] for s in (given[len(batch) :], self.shape))
        same_order = theirs == ours or 1 in (len(theirs), len(ours))
        return given[: len(batch)] == batch and math.prod(theirs) == math.prod(ours) and same_order

    def require_finite(self, values: NDArray[Any]) -> None:
        if not (finite := np.isfinite(values)).all():
            place = np.argwhere(~finite)[0]
            name, value = self.element_name(place[-1]), values[tuple(place)]
            raise SpaceError(f"{name} is {value}, but must be finite in float32")

    def _indices(self, values: NDArray[Any], firsts: Any, counts: Any) -> NDArray[np.int64]:
        """Returns `values - firsts`, which must be integers below `counts`."""
        places = values.astype(np.float64) - firsts
        if not (fits := (places >= 0) & (places < counts) & (places == np.floor(places))).all():
            at = tuple(np.argwhere(~fits)[0])
            first, count = (np.broadcast_to(x, values.shape)[at] for x in (firsts, counts))
            raise SpaceError(
                f"{self.name} holds {values[at]}, but must hold integers from {first} to "
                f"{first + count - 1}"
            )
        indices: NDArray[np.int64] = places.astype(np.int64)
        return indices


@dataclass(frozen=True)
class Observations:
    """A row is the concatenated fields. It is uint8 unless some field is float32."""

    fields: tuple[Field, ...]
    left_out: tuple[str, ...] = dataclass_field(default=(), compare=False)  # text fields' names

    @cached_property
    def slices(self) -> list[slice]:
        ends = list(accumulate(field.size for field in self.fields))
        return [slice(end - field.size, end) for field, end in zip(self.fields, ends, strict=True)]

    @property
    def size(self) -> int:
        return sum(field.size for field in self.fields)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if any(f.kind == "float32" for f in self.fields) else np.uint8)

    @cached_property
    def _is_vector(self) -> bool:
        return self.fields == (Field((self.size,)),)

    def _try_copy(self, values: Any, out: NDArray[Any]) -> bool:
        """The fast path: copies a finite float32 vector. Returns False for anything else."""
        ready = type(values) is np.ndarray and values.shape == out.shape
        ready = ready and values.dtype == out.dtype
        if ready and self._is_vector and np.count_nonzero(np.isfinite(values)) == values.size:
            out[...] = values
            return True
        return False

    def write(self, observation: Any, out: NDArray[Any]) -> None:
        """Writes one observation into `out[feature]`, or a batch into `out[env, feature]`."""
        if self._try_copy(observation, out):
            return
        for field, part in zip(self.fields, self.slices, strict=True):
            field.write(field.pick(observation), out[..., part])

    def write_each(self, observations: Sequence[Any], out: NDArray[Any]) -> None:
        """Writes a list of single observations into `out[env, feature]`."""
        try:
            if self._is_vector:
                self.write(np.array(observations), out)
                return
            for field, part in zip(self.fields, self.slices, strict=True):
                values = [*map(field.pick, observations)] if field.path else observations
                field.write(Field(()).pick(values), out[:, part])
        except (TypeError, ValueError):
            # Repeat one by one, so that the message describes one observation.
            for observation, row in zip(observations, out, strict=True):
                self.write(observation, row)

    def require_finite(self, rows: NDArray[Any]) -> None:
        for field, part in zip(self.fields, self.slices, strict=True):
            field.require_finite(rows[..., part])
