"""A C function's body and data, as they are put together. `$` starts each of the file's names."""

import math
import re
import textwrap
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from runner.exports.c_routines import ROUTINES


@dataclass(frozen=True)
class Array:
    """Some values from `start` on, in the array `name`."""

    name: str
    size: int
    start: int = 0

    def part(self, start: int, size: int) -> "Array":
        return Array(self.name, size, self.start + start)

    def at(self, index: str) -> str:
        return f"{self.name}[{self.start} + {index}]" if self.start else f"{self.name}[{index}]"

    def __str__(self) -> str:
        return f"{self.name} + {self.start}" if self.start else self.name


def literal(value: float) -> str:
    """The shortest text that is the same float32."""
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"
    return f"{np.float32(value)!s}f"


class Code:
    def __init__(self) -> None:
        self.tables: list[str] = []
        self.scratch: list[Array] = []
        self.statements: list[str] = []
        self.state_size = 0

    def table(self, values: Tensor | ArrayLike) -> Array:
        flat = np.ravel(values.detach().numpy() if isinstance(values, Tensor) else values)
        kind, text = ("float", literal) if flat.dtype.kind == "f" else ("long", str)
        table = Array(f"$table{len(self.tables)}", flat.size)
        # Eight a line, since wrapping by width is slow for a million.
        lines = (", ".join(map(text, flat[i : i + 8].tolist())) for i in range(0, flat.size, 8))
        rows = ",\n  ".join(lines)
        self.tables.append(f"static const {kind} {table}[{flat.size}] = {{\n  {rows}\n}};\n")
        return table

    def floats(self, size: int) -> Array:
        self.scratch.append(Array(f"x{len(self.scratch)}", size))
        return self.scratch[-1]

    def state(self, size: int) -> Array:
        self.state_size += size
        return Array("state", size, self.state_size - size)

    def call(self, routine: str, *arguments: object) -> None:
        self.statements.append(f"${routine}({', '.join(map(str, arguments))});")

    def fill(self, out: Array, expression: str) -> Array:
        """`expression` gives the value for each `i`."""
        loop = f"for (long i = 0; i < {out.size}; ++i)"
        self.statements.append(f"{loop} {out.at('i')} = {expression};")
        return out

    def joined(self, parts: list[Array]) -> Array:
        if len(parts) == 1:
            return parts[0]
        out, start = self.floats(sum(part.size for part in parts)), 0
        for part in parts:
            self.fill(out.part(start, part.size), part.at("i"))
            start += part.size
        return out

    def routines(self) -> str:
        """Only those that are called, since a compiler warns of the others."""
        used, calls = "", " ".join(self.statements)
        for name, text in reversed(ROUTINES.items()):
            if re.search(rf"\${name}\(", calls + used):
                used = text + used
        return used

    def body(self, storage: str) -> str:
        arrays = [f"{storage}float {array}[{array.size}];" for array in self.scratch]
        return textwrap.indent("\n".join([*arrays, "", *self.statements]), "  ")
