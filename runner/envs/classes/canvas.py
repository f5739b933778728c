"""What the `draw` method of a `runner.Env` draws on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from runner.envs.observations import SpaceError
from runner.extension import native

Colour = int | Sequence[int]


def _packed(colour: Colour) -> int:
    values = np.asarray(colour)
    if values.dtype.kind in "iu" and values.min(initial=0) >= 0:
        if values.shape == () and values < 1 << 24:
            return int(values)
        if values.shape == (3,) and values.max() < 256:
            return int.from_bytes(bytes(values.tolist()), "big")
    raise SpaceError(f"draw has the colour {colour!r}. Write it as 0xFF8000, or as (255, 128, 0)")


class Canvas:
    """The canvas of a C++ env, with its `[y, x, rgb]` bytes at hand."""

    def __init__(self, pixels: NDArray[np.uint8]) -> None:
        self.pixels, self._native = pixels, native.Canvas(pixels)

    def rectangle(self, x: float, y: float, width: float, height: float, colour: Colour) -> None:
        self._native.rectangle(x, y, width, height, _packed(colour))

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self._native.disc(x, y, radius, _packed(colour))

    def line(
        self, x0: float, y0: float, x1: float, y1: float, radius: float, colour: Colour
    ) -> None:
        self._native.line(x0, y0, x1, y1, radius, _packed(colour))

    def number(self, x: float, y: float, dot: float, value: float, colour: Colour) -> None:
        if not 0 <= value < 2**32:
            raise SpaceError(f"canvas.number draws whole numbers from 0, and not {value}")
        self._native.number(x, y, dot, int(value), _packed(colour))
