"""Translates a plan's instructions into C loops for one sample.

native/kernels/instruction.hpp says what each instruction computes. Here a slot is one float of the
array `x`. c_file.py replaces each `$` with the policy's name.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.engine.cells import LINE
from runner.engine.planning import Instruction
from runner.engine.products import ACCUMULATE, RELU
from runner.engine.refusal import UnsupportedError

_LIBRARY = {"abs": "fabs", "round": "nearbyint", "power": "pow"}  # the rest have the same names
# The operands are a, b and c. As in torch, a maximum or a minimum propagates NaN.
_FORMULAS = {
    "copy": "a",
    "relu": "a < 0 ? 0 : a",
    "sigmoid": "1 / (1 + expf(-a))",
    "gelu": "0.5f * a * (1 + erff(a * 0.70710678f))",
    "gelu_slope": "0.5f * (1 + erff(a * 0.70710678f)) + 0.39894228f * a * expf(-0.5f * a * a)",
    "erfinv": "$erfinv(a)",
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "a / b",
    "maximum": "a > b || isnan(a) ? a : b",
    "minimum": "a < b || isnan(a) ? a : b",
    "less": "(float)(a < b)",
    "less_equal": "(float)(a <= b)",
    "equal": "(float)(a == b)",
    "not_equal": "(float)(a != b)",
    "relu_backward": "b > 0 ? a : 0",
    "tanh_backward": "a * (1 - b * b)",
    "sigmoid_backward": "a * b * (1 - b)",
    "where": "a != 0 ? b : c",
    "multiply_add": "a * b + c",
    "lerp": "a + c * (b - a)",
    "clamp": "(a < b ? b : a) > c ? c : a < b ? b : a",
}
_ERFINV = """
/* By bisection. */
static float $erfinv(float y) {
  double x = 0;
  for (double step = 3; step > 1e-9; step /= 2) x += erf(x) < (double)y ? step : -step;
  return (float)x;
}
"""


def literal(value: float) -> str:
    """Returns the shortest C literal for this float32."""
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"
    return f"{np.float32(value)!s}f"


def _loop(name: str, count: int, *body: str) -> list[str]:
    start = f"for (long {name} = 0; {name} < {count}; ++{name})"
    if len(body) == 1:
        return [f"{start} {body[0]}"]
    return [f"{start} {{", *(f"  {line}" for line in body), "}"]


class Code:
    """Collects C statements. `columns` maps a column's number to its C name and type."""

    def __init__(
        self, uniform: NDArray[np.float32], columns: Mapping[int, tuple[str, str]]
    ) -> None:
        self.statements: list[str] = []
        self._uniform, self._columns = uniform, columns
        self._tables: dict[tuple[str, bytes], tuple[str, NDArray[Any]]] = {}

    def add(self, op: Instruction) -> None:
        if op.kind == "noise":
            raise UnsupportedError("it draws random numbers in evaluation mode")
        if op.kind != "require":  # the C code clamps its indices, so it needs no range checks
            self.statements += getattr(self, f"_{op.kind}")(op)

    def definitions(self) -> str:
        texts = [_ERFINV] if any("$erfinv" in line for line in self.statements) else []
        for (kind, _), (name, values) in self._tables.items():
            text = literal if kind == "float" else str
            # Eight values to a line, because textwrap is slow on a million weights.
            items = [*map(text, values.tolist())]
            rows = ",\n  ".join(", ".join(items[i : i + 8]) for i in range(0, len(items), 8))
            texts.append(f"static const {kind} {name}[{values.size}] = {{\n  {rows}\n}};\n")
        return "\n".join(texts)

    def _table(self, kind: str, values: NDArray[Any], index: str) -> str:
        new = f"$table{len(self._tables)}", values.ravel()
        return f"{self._tables.setdefault((kind, values.tobytes()), new)[0]}[{index}]"

    def _floats(self, addresses: NDArray[Any], index: str) -> str:
        """Returns a C expression for floats of the uniform memory, such as weights."""
        values = self._uniform[addresses]
        same = (values == values.flat[0]).all()
        return literal(float(values.flat[0])) if same else self._table("float", values, index)

    def _position(self, offsets: NDArray[Any], index: str) -> str:
        """Returns a C expression for a slot's index. Only irregular offsets need a table."""
        slots = offsets.astype(np.int64) // LINE
        first, step = int(slots[0]), int(slots[1] - slots[0]) if len(slots) > 1 else 0
        if (np.diff(slots) != step).any():
            return self._table("long", slots, index)
        index = index if index.isalpha() else f"({index})"
        term = index if step == 1 else f"{step} * {index}"
        return str(first) if not step else f"{first} + {term}" if first else term

    def _slots(self, offsets: NDArray[Any], index: str) -> str:
        return f"x[{self._position(offsets, index)}]"

    def _result(self, op: Instruction) -> str:
        return self._slots(op.out + LINE * np.arange(op.size), "i")

    def _map(self, op: Instruction) -> list[str]:
        names = "abc"[: len(op.tables)]
        operands = (
            f"{name} = {(self._floats if op.flags >> i & 1 else self._slots)(table, 'i')}"
            for i, (name, table) in enumerate(zip(names, op.tables, strict=True))
        )
        call = f"{_LIBRARY.get(op.function, op.function)}f({', '.join(names)})"
        assignment = f"{self._result(op)} = {_FORMULAS.get(op.function, call)};"
        return _loop("i", op.size, f"const float {', '.join(operands)};", assignment)

    def _reduce(self, op: Instruction) -> list[str]:
        term = " * ".join(self._slots(table, f"i * {op.depth} + k") for table in op.tables)
        start, join = ("-INFINITY", "maximum") if op.function == "maximum" else ("0", "add")
        inner = _loop("k", op.depth, f"const float b = {term};", f"a = {_FORMULAS[join]};")
        return _loop("i", op.size, f"float a = {start};", *inner, f"{self._result(op)} = a;")

    def _product(self, op: Instruction) -> list[str]:
        rows, steps, inputs, positions, results, result_positions, biases, *gates = op.tables
        weight = self._floats(rows[:, None] + steps, f"m * {len(steps)} + k")

        def slot(offsets: NDArray[Any], index: str, shifts: NDArray[Any]) -> str:
            shift = f" + {self._position(shifts, 'p')}" if shifts.any() else ""
            return f"x[{self._position(offsets, index)}{shift}]"

        result = _FORMULAS["relu" if op.flags & RELU else "copy"]
        assign = "+=" if op.flags & ACCUMULATE else "="
        if gates:
            result = f"{slot(gates[0], 'm', result_positions)} > 0 ? a : 0"
        body = _loop(
            "m",
            len(rows),
            f"float a = {self._floats(biases, 'm') if len(biases) else 0};",
            *_loop("k", len(steps), f"a += {weight} * {slot(inputs, 'k', positions)};"),
            f"{slot(results, 'm', result_positions)} {assign} {result};",
        )
        cleared = _loop("i", op.size, f"{self._result(op)} = 0;") if op.flags & ACCUMULATE else []
        return cleared + (_loop("p", len(positions), *body) if len(positions) > 1 else body)

    def _scatter(self, op: Instruction) -> list[str]:
        first, (index, value) = op.out // LINE, (self._slots(table, "k") for table in op.tables)
        clamped = f"(long)fminf(fmaxf({index}, 0), {op.number - 1})"
        position = f"{first} + k / {op.depth} * {op.number} + {clamped}"
        return [
            *_loop("i", op.size * op.number, f"x[{first} + i] = 0;"),
            *_loop("k", op.size * op.depth, f"x[{position}] += {value};"),
        ]

    def _load(self, op: Instruction) -> list[str]:
        name, _ = self._columns[op.number]
        lines = [f"float a = (float)({name}[i]{' != 0' * (name == 'mask')});"]
        if op.tables:
            offset, scale = (self._floats(at + np.arange(op.size), "i") for at in op.tables[0])
            lines.append(f"a = (a - {offset}) * {scale};")
        if op.tables[1:]:
            low, high = (literal(float(limit)) for limit in self._uniform[op.tables[1]])
            lines.append(f"a = a < {low} ? {low} : a > {high} ? {high} : a;")
        return _loop("i", op.size, *lines, f"{self._result(op)} = a;")

    def _store(self, op: Instruction) -> list[str]:
        (name, kind), (table,) = self._columns[op.number], op.tables
        return _loop("i", len(table), f"{name}[i] = ({kind}){self._slots(table, 'i')};")
