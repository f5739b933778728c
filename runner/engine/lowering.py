"""Turns a record into a graph, by one rule for each ATen operation.

A second record, on a larger batch, shows which lengths and numbers depend on the batch size.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from runner.engine.cells import ROWS, Cells, all_rows, has_rows
from runner.engine.graph import Graph, Node, Site
from runner.engine.recording import Call, Operand, Record
from runner.engine.refusal import UnsupportedError
from runner.engine.rules.registry import RULES, Rule
from runner.engine.values import Value, noise
from runner.errors import first_line

_UNREAD = -1
_MAX_ELEMENTS = 2**26  # of a storage
_NOT_FOR_RULES = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
# The functions of a count of elements that may appear as factors, as in a mean or a variance.
_LAWS: list[Callable[[float], float]] = [
    lambda n: n,
    lambda n: 1 / n,
    lambda n: n - 1,
    lambda n: 1 / (n - 1),
    lambda n: n / (n - 1),
    math.sqrt,
    lambda n: 1 / math.sqrt(n),
]


@cache
def _parameters(op: Any) -> list[tuple[int, Any, bool]]:
    """Returns the parameters that a rule takes: position, schema, and whether it is an operand."""
    return [
        (i, a, any(kind in str(a.type) for kind in ("Tensor", "number", "float")))
        for i, a in enumerate(op._schema.arguments)
        if not (a.name in _NOT_FOR_RULES or a.is_out)
    ]


def _operands(values: Any) -> Iterator[Operand]:
    for value in values:
        if isinstance(value, Operand):
            yield value
        elif isinstance(value, list):
            yield from _operands(value)


def _name(call: Call) -> str:
    return str(call.op.overloadpacket.__name__)


def _site(call: Call, other: Call) -> Site:
    """`other` is the same call in the larger record."""
    first, larger = next(_operands(call.results)), next(_operands(other.results))
    axes = tuple(i for i, n in enumerate(first.shape) if n != larger.shape[i])
    pairs = zip(_operands(call.arguments), _operands(other.arguments), strict=True)
    takes_batch = any(a.shape != b.shape for a, b in pairs)
    source = [first, *_operands(call.arguments)][-1].dtype
    listed = tuple(x.dtype for x in _operands(a for a in call.arguments if isinstance(a, list)))
    return Site(first.shape, first.dtype, call.location, takes_batch, axes, source, listed)


def require_same_operations(small: Record, large: Record) -> None:
    """Refuses code whose operations depend on the batch size."""

    def shapes_match(x: Operand, y: Operand) -> bool:
        pairs = zip(x.shape, y.shape, strict=False)
        scaled = all(m == n or m * large.rows == n * ROWS for m, n in pairs)
        return scaled and len(x.shape) == len(y.shape)

    for a, b in zip_longest(small.calls, large.calls):
        if a and b and a.op is b.op:
            xs, ys = ([*_operands([*call.arguments, *call.results])] for call in (a, b))
            if len(xs) == len(ys) and all(map(shapes_match, xs, ys)):
                continue
        what = _name(a or b) + (a or b).location
        raise UnsupportedError(f"{what} changes with the batch's size, or from call to call")


class Lowering:
    """Builds `graph`. The graph's first columns are the names in `columns`."""

    def __init__(self, record: Record, larger: Record, columns: Sequence[str]) -> None:
        require_same_operations(record, larger)
        self.graph = graph = Graph(columns)
        self.inputs: dict[str, Cells] = {}
        self._record, self._rows = record, larger.rows
        self._storages: dict[int, Cells] = {}
        # An operation that cannot be lowered is an error only if its result is read.
        self._errors: dict[int, UnsupportedError] = {}
        for name, operand in record.inputs.items():
            if size := math.prod(operand.shape):
                self.inputs[name] = graph.load(name, size // ROWS)
                self._view(operand)[...] = self.inputs[name].reshape(operand.shape)
        for call, other in zip(record.calls, larger.calls, strict=True):
            self._lower(call, other)
        graph.site = Site()
        for operand, location in record.written.items():
            self._write_back(operand, location)

    def output(self, name: str) -> Cells:
        """Returns the `[row, ...]` cells of a result."""
        cells = self._read(self._record.outputs[name])
        if cells.shape[:1] != (ROWS,):
            raise UnsupportedError(f"its result {name} does not have a row for each sample")
        return cells

    def _view(self, operand: Operand) -> Cells:
        if (storage := self._storages.get(operand.storage)) is None:
            tensor = self._record.storages[operand.storage]
            size = tensor.untyped_storage().nbytes() // tensor.element_size()
            if size > _MAX_ELEMENTS:
                raise UnsupportedError("uses too large a tensor")
            storage = self._storages[operand.storage] = np.full(size, _UNREAD, np.int32)
        if operand.dtype != self._record.storages[operand.storage].dtype:
            raise UnsupportedError("views a tensor as another dtype")
        if 0 in operand.shape:
            return np.zeros(operand.shape, np.int32)
        strides = [4 * stride for stride in operand.strides]
        return np.ndarray(operand.shape, np.int32, storage, 4 * operand.offset, strides)

    def _read(self, operand: Operand) -> Cells:
        if error := self._errors.get(operand.storage):
            raise error
        cells = self._view(operand)
        if operand.storage in self._record.outside and cells.size and cells.min() == _UNREAD:
            self._import(operand)
        return cells.copy()

    def _import(self, operand: Operand) -> None:
        """Adds a read of an outside tensor, such as a weight, over all the memory that it spans."""
        axes = [axis for axis in zip(operand.strides, operand.shape, strict=True) if axis[1] > 1]
        span = 1 + sum(stride * (length - 1) for stride, length in axes)
        rows = max(axes)[1] if len(axes) > 1 and span == math.prod(operand.shape) else 1
        whole = operand._replace(shape=(span,), strides=(1,))
        known, cells = self._view(whole), self.graph.read(whole, rows, span // rows).ravel()
        changed = any(other.storage == operand.storage for other in self._record.written)
        known[...] = np.where(known == _UNREAD, cells, known) if changed else cells

    def _write_back(self, operand: Operand, location: str) -> None:
        tensor, cells = self._record.tensor(operand), self._read(operand)
        if has_rows(cells) or not tensor.is_contiguous():
            raise UnsupportedError(f"it keeps samples, or part of a tensor, for later{location}")
        if cells.size:
            flat = operand._replace(shape=(cells.size,), strides=(1,))
            self.graph.write(flat, cells.reshape(len(cells) if cells.ndim > 1 else 1, -1))

    def _lower(self, call: Call, other: Call) -> None:
        results = [*_operands(call.results)]
        if results and all(0 in result.shape for result in results):
            return
        if results:
            self.graph.site = _site(call, other)
        try:
            for result, cells in self._results(call, other):
                self._view(result)[...] = cells
        except (UnsupportedError, TypeError, ValueError, IndexError, RuntimeError) as error:
            reason = str(error)
            if not isinstance(error, UnsupportedError):
                reason = f"has a form that the engine does not take ({first_line(error)})"
            # The first error names the user's operation, and later ones only follow from it.
            own = UnsupportedError(f"{_name(call).strip('_')}{call.location} {reason}")
            first = next(iter(self._errors.values()), own)
            if _name(call) == "_is_all_true" or not results:
                raise first from None
            self._errors |= {result.storage: first for result in results}

    def _results(self, call: Call, other: Call) -> Iterator[tuple[Operand, Cells]]:
        name, site = _name(call), self.graph.site
        if call.constants is not None and other.constants is not None:
            constants = map(self._constant, call.constants, other.constants)
            yield from zip(_operands(call.results), constants, strict=True)
            return
        if len(site.batch_axes) > 1:
            raise UnsupportedError("compares every sample of the batch with every other")
        if name == "rand":
            yield next(_operands(call.results)), noise(self.graph).cells
            return
        if not (rule := RULES.get(name.removesuffix("_"))):
            raise UnsupportedError("is an operation that the engine does not have")
        _require_dtype(site, rule)
        arguments, keywords = self._arguments(call, other)
        returned = rule.function(*([call.op] if rule.takes_op else []), *arguments, **keywords)
        targets = [*call.results, *(call.arguments[i] for i in rule.also_writes)]
        values = returned if isinstance(returned, tuple | list) else [returned]
        for target, value in zip(targets, values, strict=False):
            if target is not None and value is not None and 0 not in target.shape:
                fits = value.cells.size == math.prod(target.shape)
                yield target, value.cells.reshape(target.shape) if fits else value.cells

    def _arguments(self, call: Call, other: Call) -> tuple[list[Any], dict[str, Any]]:
        """Returns the rule's arguments, with a `Value` for each tensor and each number."""
        arguments, keywords = [], {}
        for i, parameter, is_operand in _parameters(call.op):
            small, large = (
                c.arguments[i]
                if i < len(c.arguments)
                else c.keywords.get(parameter.name, parameter.default_value)
                for c in (call, other)
            )
            value = self._lifted(small)
            if is_operand and isinstance(small, int | float):  # not a size or an axis
                value = Value(self.graph, self._number(small, large))
            if parameter.kwarg_only:
                keywords[parameter.name] = value
            else:
                arguments.append(value)
        return arguments, keywords

    def _lifted(self, argument: Any) -> Any:
        if isinstance(argument, Operand):
            return Value(self.graph, self._read(argument))
        return [*map(self._lifted, argument)] if isinstance(argument, list) else argument

    def _number(self, small: float, large: float) -> Cells:
        """Returns a constant, or a function of the batch size if the two records differ."""
        if small == large or (math.isnan(small) and math.isnan(large)):
            return self.graph.constant(small)
        if small and large:
            # The variance of k elements a row divides by k n - 1, and its gradient too.
            ratios = (small / large, large / small)
            each = [round((r - 1) / (r * ROWS - self._rows or 1)) for r in ratios]
            for k, law in ((k, law) for k in (1, *each) if k > 0 for law in _LAWS):
                factor = small / law(k * ROWS)
                if math.isclose(factor * law(k * self._rows), large, rel_tol=1e-6):
                    return self.graph.of_batch_size(partial(_scaled_law, law, factor, k))
        raise UnsupportedError("takes a number that changes with the batch's size, or by itself")

    def _constant(self, small: NDArray[Any], large: NDArray[Any]) -> Cells:
        if not small.size:
            return np.zeros(small.shape, np.int32)
        if all((x == x.flat[0]).all() for x in (small, large)):
            return self._number(small.flat[0].item(), large.flat[0].item())
        if small.shape == large.shape:
            if np.array_equal(small, large, equal_nan=True):
                return self.graph.constant(small)
            # The backward pass starts with such tensors, of a few numbers like 1 / batch size.
            stacked = np.stack([small.ravel(), large.ravel()], 1)
            pairs, inverse = np.unique(stacked, axis=0, return_inverse=True)
            cells = np.array([self._number(*pair) for pair in pairs.tolist()])
            return cells[inverse].reshape(small.shape)
        both = (small, ROWS), (large, self._rows)
        if all(np.array_equal(x.ravel(), np.arange(rows)) for x, rows in both):
            numbers = self.graph.add(Node("row_number", 1, True)).cells()
            return all_rows(numbers, 1).reshape(small.shape)
        axis = next(i for i, n in enumerate(small.shape) if n != large.shape[i])
        blocks = [x.reshape(math.prod(x.shape[:axis]), rows, -1) for x, rows in both]
        if blocks[0].shape[2] != blocks[1].shape[2] or any((x != x[:, :1]).any() for x in blocks):
            raise UnsupportedError("makes a constant that differs from sample to sample")
        one_row = self._constant(blocks[0][:, :1], blocks[1][:, :1])
        return np.broadcast_to(one_row, blocks[0].shape).reshape(small.shape)


def _scaled_law(law: Callable[[float], float], factor: float, each: int, rows: int) -> float:
    try:
        return factor * law(each * rows)
    except ZeroDivisionError:  # the variance of one sample
        return math.inf


def _require_dtype(site: Site, rule: Rule) -> None:
    """The engine computes only in float32, which also holds bools and small integers."""
    exact = site.dtype in (torch.float32, torch.bool, torch.int64, torch.int32)
    scalar = site.dtype == torch.float64 and not site.shape
    if not (exact or scalar or (site.dtype == torch.uint8 and rule.takes_op)):
        raise UnsupportedError(f"computes in {str(site.dtype).removeprefix('torch.')}")
