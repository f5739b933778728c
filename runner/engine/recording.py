"""Runs a function once, and records the ATen operations that it performs, autograd's included.

Views are not recorded: each operand says where it lies in its storage. The function's writes to
tensors from outside are undone afterwards.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, NoReturn

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from runner.engine.changing_numbers import Changing
from runner.engine.random_ops import FIXED_DRAW, RANDOM_OPS, converted
from runner.engine.refusal import UnsupportedError, current_location

Tensors = Mapping[str, Tensor]
Function = Callable[[Tensors], Tensors]

_RAND = torch.ops.aten.rand.default
# These read a tensor's values without any ATen operation.
_READS = {"tolist", "numpy", "__array__", "__dlpack__", "__repr__", "__format__"}


class Operand(NamedTuple):
    """A tensor, as a view of a numbered storage."""

    storage: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype


class Call(NamedTuple):
    op: Any
    arguments: tuple[Any, ...]  # with an `Operand` for each tensor
    keywords: dict[str, Any]
    results: list[Operand | None]
    constants: list[NDArray[Any]] | None  # the results, where no data went into them
    location: str


@dataclass
class Record:
    rows: int
    inputs: dict[str, Operand] = field(default_factory=dict)
    outputs: dict[str, Operand] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    storages: list[Tensor] = field(default_factory=list)  # one tensor for each storage
    outside: set[int] = field(default_factory=set)  # the storages that existed before the call
    written: dict[Operand, str] = field(default_factory=dict)  # where those were changed
    changes_inputs: bool = False

    def tensor(self, operand: Operand) -> Tensor:
        return self.storages[operand.storage].as_strided(*operand[1:4])

    def digest(self) -> bytes:
        """Hashes everything that decides the record's graph. It is valid within one process."""
        digest = hashlib.sha256(repr((self.inputs, self.outputs, self.outside)).encode())
        for call in self.calls:
            digest.update(repr((id(call.op), call[1:4], call.location)).encode())
            for values in call.constants or ():
                digest.update(values.tobytes())
        return digest.digest()

    def same_as(self, other: "Record") -> bool:
        if self.digest() != other.digest():
            return False
        pairs = ((self.storages[i], other.storages[i]) for i in self.outside)
        return all(a.data_ptr() == b.data_ptr() or torch.equal(a, b) for a, b in pairs)


class _Traits(NamedTuple):
    name: str
    is_view: bool
    is_random: bool
    ignores_values: bool  # it reads only shapes, as `zeros_like` does
    writes: list[tuple[int, str]]  # the position and name of each argument that it changes


@cache
def _traits(op: Any) -> _Traits:
    name, arguments = op.overloadpacket.__name__, list(enumerate(op._schema.arguments))
    writes = [(i, a.name) for i, a in arguments if a.alias_info and a.alias_info.is_write]
    is_view = (
        op.is_view
        or torch.Tag.inplace_view in op.tags
        or name.startswith(("_unsafe_view", "unsafe_split"))
    )
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    ignores_values = name.startswith("new_") or name.endswith("_like")
    return _Traits(name, is_view and name != "lift_fresh", is_random, ignores_values, writes)


def _storage_address(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class FixedNoise(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Makes every uniform draw `FIXED_DRAW`, so that torch's results can match the engine's."""

    drawn = 0  # counts the random numbers

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes seconds

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        traits, kwargs = _traits(op), kwargs or {}
        if traits.name in RANDOM_OPS and kwargs.get("generator") is None:
            with self:
                if (result := RANDOM_OPS[traits.name](self._rand, *args)) is not None:
                    if (out := kwargs.get("out")) is not None:
                        return out.copy_(result)
                    return converted(result, kwargs["dtype"]) if kwargs.get("dtype") else result
        return self._perform(op, traits, args, kwargs)

    def _rand(self, shape: Sequence[int]) -> Tensor:
        self.drawn += math.prod(shape)
        return torch.full(list(shape), FIXED_DRAW)

    def _perform(self, op: Any, traits: _Traits, args: Any, kwargs: dict[str, Any]) -> Any:
        return op(*args, **kwargs)


class _Recorder(FixedNoise):
    def __init__(self, record: Record) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.record = record
        self.refusal: UnsupportedError | None = None
        self.originals: list[tuple[Tensor, Tensor]] = []
        self._locations: dict[int, str] = {}  # of each of autograd's nodes, by its number
        self._numbers: dict[int, int] = {}  # of each storage, by its address
        self._constant: set[int] = set()
        self._asserted: set[int] = set()
        self._seen: list[int] = []  # the storages of the present call's arguments

    def operand(self, tensor: Tensor, outside: bool = True) -> Operand:
        if tensor.layout != torch.strided:
            self.refuse("it uses a sparse tensor")
        number = self._numbers.setdefault(_storage_address(tensor), len(self._numbers))
        if number == len(self.record.storages):
            self.record.storages.append(tensor)
            if outside:
                self.record.outside.add(number)
        self._seen.append(number)
        offset = int(tensor.storage_offset())
        return Operand(number, tuple(tensor.shape), tensor.stride(), offset, tensor.dtype)

    def refuse(self, reason: str) -> NoReturn:
        # The error is kept, in case the traced code catches it.
        self.refusal = self.refusal or UnsupportedError(reason + current_location())
        raise self.refusal

    def _described(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.operand(value)
        return [*map(self._described, value)] if isinstance(value, list | tuple) else value

    def _rand(self, shape: Sequence[int]) -> Tensor:
        draws = super()._rand(shape)
        call = self.record.calls.pop()
        self._constant.discard(self.operand(draws).storage)
        self.record.calls.append(call._replace(op=_RAND, arguments=(), keywords={}, constants=None))
        return draws

    def _perform(self, op: Any, traits: _Traits, args: Any, kwargs: dict[str, Any]) -> Any:
        if traits.is_view:
            view = op(*args, **kwargs)
            if isinstance(view, Tensor) and _storage_address(view) != _storage_address(args[0]):
                self.refuse(f"it copies by {traits.name}, which cannot be recorded")
            return view
        if kwargs.get("generator") is not None:
            self.refuse(f"{traits.name} draws from a generator of its own")
        if traits.is_random and "attention" not in traits.name:
            self.refuse(f"the engine has no form of the random operation {traits.name}")
        if traits.name == "lift_fresh":  # a new tensor from Python numbers, as by torch.tensor
            self._constant.add(self.operand(args[0], outside=False).storage)
        self._seen = []
        arguments = tuple(map(self._described, args))
        keywords = {name: self._described(value) for name, value in kwargs.items()}
        sources = set() if traits.ignores_values else {*self._seen}
        data = sources - self._constant
        if traits.name == "native_batch_norm" and args[5]:  # its schema does not say so
            self._before_writing(args[3])
            self._before_writing(args[4])
        for index, name in traits.writes:
            self._before_writing(args[index] if index < len(args) else kwargs.get(name))

        returned = op(*args, **kwargs)
        listed = returned if isinstance(returned, list | tuple) else [returned]
        if isinstance(returned, bool | int | float):
            if data - self._asserted:
                self.refuse("it reads a tensor's value into Python, as item() and `if` do")
            return returned

        results = [None if x is None else self.operand(x, outside=False) for x in listed]
        storages = {result.storage for result in results if result}
        constants = None
        if data or storages & self.record.outside:
            self._constant -= storages
        else:
            self._constant |= storages
            if "empty" in traits.name:
                returned.zero_()
            constants = [x.detach().numpy().copy() for x in listed if x is not None]
        if traits.name == "_is_all_true":
            self._asserted |= storages
        call = Call(op, arguments, keywords, results, constants, self._location())
        self.record.calls.append(call)
        return returned

    def _location(self) -> str:
        """Returns the user's line. A backward operation gets the line of its forward one."""
        if node := torch._C._current_autograd_node():
            return self._locations.get(node._sequence_nr()) or current_location()
        location = current_location()
        self._locations.setdefault(torch._C._autograd._get_sequence_nr() - 1, location)
        return location

    def _before_writing(self, tensor: Any) -> None:
        if isinstance(tensor, list | tuple):
            self.refuse("it changes a list of tensors in one operation")
        if tensor is None:
            return
        operand, record = self.operand(tensor), self.record
        record.changes_inputs |= any(operand.storage == x.storage for x in record.inputs.values())
        if operand.storage in record.outside and operand not in record.written:
            record.written[operand] = current_location()
            self.originals.append((tensor, tensor.clone()))


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Replaces torch's `one_hot`, which reads the smallest and largest index into Python."""
    if num_classes < 0:
        num_classes = int(tensor.max()) + 1
    torch._is_all_true((tensor >= 0) & (tensor < num_classes))
    return (tensor[..., None] == torch.arange(num_classes)).long()


class _AboveATen(TorchFunctionMode):
    """Intercepts calls that never reach ATen, and rewrites a few into recordable forms."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in _READS:
            self._recorder.refuse(f"it reads a tensor's values into Python, by {name}()")
        if name in ("tensor", "as_tensor", "new_tensor") and _holds_tensors(args):
            self._recorder.refuse(f"it reads tensors' values into Python, by {name}() of a list")
        if name == "dropout" and not kwargs.get("training", True):
            return args[0]
        if Changing in map(type, (*args, *kwargs.values())):
            if name == "dropout" and kwargs.get("inplace") is False:
                kept = (1 - kwargs["p"]).as_tensor()
                return args[0] * ((torch.rand_like(args[0]) < kept) / kept)
            args = [x.as_tensor() if type(x) is Changing else x for x in args]
            kwargs = {k: x.as_tensor() if type(x) is Changing else x for k, x in kwargs.items()}
        if name == "one_hot":
            return _one_hot(*args, **kwargs)
        if name == "lstm":  # oneDNN's is one opaque operation
            before = torch._C._get_mkldnn_enabled()
            torch._C._set_mkldnn_enabled(False)
            try:
                return function(*args, **kwargs)
            finally:
                torch._C._set_mkldnn_enabled(before)
        return function(*args, **kwargs)


def _holds_tensors(values: Sequence[object]) -> bool:
    lists = [value for value in values if isinstance(value, list | tuple)]
    return any(isinstance(x, Tensor) or _holds_tensors([x]) for each in lists for x in each)


@contextmanager
def restored(pairs: Sequence[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """On exit, copies each pair's second tensor into its first."""
    try:
        yield
    finally:
        for tensor, original in reversed(pairs):
            tensor.detach().copy_(original)


def record(function: Function, inputs: Tensors) -> Record:
    """Records `function` on inputs of shape `[row, ...]`."""
    inputs = {name: tensor.clone() for name, tensor in inputs.items()}
    result = Record(len(next(iter(inputs.values()))))
    recorder = _Recorder(result)
    result.inputs = {name: recorder.operand(x, outside=False) for name, x in inputs.items()}
    with restored(recorder.originals), recorder, _AboveATen(recorder):
        outputs = function(inputs)
    if recorder.refusal:
        raise recorder.refusal
    result.outputs = {name: recorder.operand(tensor) for name, tensor in outputs.items()}
    result.storages = [tensor.detach() for tensor in result.storages]
    return result
