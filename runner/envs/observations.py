"""Observations of any structure, as one flat row each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

_LEAST_PICTURE_SIDE = 16


class MisfitError(ValueError):
    """A value does not fit its space. Whoever catches it knows where it came from."""


@dataclass(frozen=True)
class Field:
    """One array of an observation."""

    shape: tuple[int, ...]
    kind: Literal["float32", "uint8", "one_hot"] = "float32"
    path: tuple[str | int, ...] = ()  # the keys and positions that lead to it
    high: float = 1  # of a uint8 field
    counts: tuple[int, ...] = ()  # one-hot: how many values each element may have,
    firsts: tuple[int, ...] = ()  # and the least of them

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def size(self) -> int:
        return sum(self.counts) or math.prod(self.shape)

    @property
    def is_image(self) -> bool:
        """Whether convolutions can take it."""
        return self.kind != "one_hot" and len(self.shape) in (2, 3, 4)

    @property
    def picture_axes(self) -> tuple[int, ...]:
        """Of its height and width, where it is plainly a picture: bytes, with two long sides."""
        long = tuple(axis for axis, side in enumerate(self.shape) if side >= _LEAST_PICTURE_SIDE)
        return long if self.kind == "uint8" and len(long) == 2 else ()

    def pick(self, observation: Any) -> NDArray[Any]:
        try:
            for key in self.path:
                observation = observation[key]
        except (LookupError, TypeError):
            raise MisfitError(f"{self.name} is missing") from None
        try:
            values = np.asarray(observation)
        except (TypeError, ValueError):
            values = np.asarray(None)
        if values.dtype.kind not in "biuf":
            raise MisfitError(
                f"{self.name} must be an array of numbers, not a {type(observation).__name__}"
            )
        return values

    def write(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        """`out` is `[..., size]`, and `values` must have the same first axes."""
        batch = out.shape[:-1]
        if values.shape != batch + self.shape:
            raise MisfitError(
                f"{self.name} must have shape {[*batch, *self.shape]}, not {[*values.shape]}"
            )
        values = values.reshape(*batch, math.prod(self.shape))
        if self.kind == "one_hot":
            places = self._whole(values, np.array(self.firsts), np.array(self.counts))
            out[...] = 0
            np.put_along_axis(out, places + np.cumsum([0, *self.counts[:-1]]), 1, -1)
        elif self.kind == "uint8":
            out[...] = values if values.dtype == np.uint8 else self._whole(values, 0, 256)
        else:
            with np.errstate(over="ignore"):
                out[...] = values
            self.require_finite(out)

    def require_finite(self, values: NDArray[Any]) -> None:
        if not (finite := np.isfinite(values)).all():
            place = np.argwhere(~finite)[0]
            index = [int(i) for i in np.unravel_index(place[-1], self.shape)]
            raise MisfitError(
                f"{self.name}{index or ''} is {values[tuple(place)]}, but must be finite in float32"
            )

    def _whole(self, values: NDArray[Any], firsts: Any, counts: Any) -> NDArray[np.int64]:
        """Counted from the first."""
        places = values.astype(np.float64) - firsts
        if not (fits := (places >= 0) & (places < counts) & (places == np.floor(places))).all():
            at = tuple(np.argwhere(~fits)[0])
            first, count = (np.broadcast_to(x, values.shape)[at] for x in (firsts, counts))
            raise MisfitError(
                f"{self.name} holds {values[at]}, but must hold integers from {first} to "
                f"{first + count - 1}"
            )
        whole: NDArray[np.int64] = places.astype(np.int64)
        return whole


@dataclass(frozen=True)
class Observations:
    """A row holds the fields one after the other: as bytes where all fit, and else as float32."""

    fields: tuple[Field, ...]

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

    def write(self, observation: Any, out: NDArray[Any]) -> None:
        """One observation into `[feature]`, or a batch of them into `[env, feature]`."""
        for field, part in zip(self.fields, self.slices, strict=True):
            field.write(field.pick(observation), out[..., part])

    def write_each(self, observations: Sequence[Any], out: NDArray[Any]) -> None:
        """A list of single observations into `[env, feature]`."""
        try:
            for field, part in zip(self.fields, self.slices, strict=True):
                values = [*map(field.pick, observations)] if field.path else observations
                field.write(Field(()).pick(values), out[:, part])
        except MisfitError:  # again one by one, for a message about one
            for observation, row in zip(observations, out, strict=True):
                self.write(observation, row)

    def require_finite(self, rows: NDArray[Any]) -> None:
        for field, part in zip(self.fields, self.slices, strict=True):
            field.require_finite(rows[..., part])
