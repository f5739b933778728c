"""Traces the operations that a function sends to a device, to see if a graph can replace it."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack
from torch.utils._pytree import tree_leaves

NO_MEMORY = "there is not enough memory to check the graph"
_SYNCHRONISING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_COPIES = ("aten::copy_", "aten::_to_copy")


def _tensors(values: Iterable[Any]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor) and value.numel()]


def _address(tensor: Tensor) -> int:
    return tensor.data_ptr() - int(tensor.storage_offset()) * tensor.element_size()


class OpTrace(TorchDispatchMode):
    """With `keep`, it copies each persistent tensor before the first write to it."""

    def __init__(self, keep: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # Each operation with its constants and persistent tensors, which a graph would freeze.
        self.ops: list[object] = []
        self.obstacle: str | None = None
        self.before: dict[object, tuple[Tensor, Tensor]] = {}  # the tensor and its copy
        self._keep, self._copying = keep, False
        self._temporary = set[int]()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import the compiler, which takes seconds

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs, declared = kwargs or {}, func._schema.arguments
        if self._copying or func.namespace == "profiler":
            return func(*args, **kwargs)
        given = dict(zip((argument.name for argument in declared), args, strict=False)) | kwargs
        leaves = tree_leaves(given)
        self.note(func, leaves, tree_leaves([given.get(a.name) for a in declared if a.is_write]))
        results = func(*args, **kwargs)
        inputs, outputs = _tensors(leaves), _tensors(tree_leaves(results))
        self._temporary |= {*map(_address, outputs)} - {*map(_address, inputs)}
        self.obstacle = self.obstacle or _obstacle(func, given, inputs, outputs)
        return results

    def note(self, operation: object, arguments: Sequence[Any], written: Sequence[Any]) -> None:
        self.ops.append((operation, *map(self._describe, arguments)))
        self._copying = True
        for tensor in _tensors(written):
            place = self._describe(tensor)
            if self._keep and _address(tensor) not in self._temporary and place not in self.before:
                self._copy(place, tensor.detach())
        self._copying = False

    def _copy(self, place: object, tensor: Tensor) -> None:
        try:
            self.before[place] = (tensor, tensor.clone())
        except torch.OutOfMemoryError:
            self.before.clear()
            self._keep, self.obstacle = False, NO_MEMORY

    def _describe(self, value: Any) -> object:
        if not isinstance(value, Tensor):
            return repr(value)
        if value.is_cpu and not value.dim():  # A graph would freeze this number too.
            return repr(value.item())
        persistent = value.numel() and _address(value) not in self._temporary
        return (persistent and value.data_ptr(), value.shape, value.stride(), value.dtype)


def _obstacle(
    operation: Any, given: dict[str, Any], inputs: list[Tensor], outputs: list[Tensor]
) -> str | None:
    name, tags = operation._schema.name, {*operation.tags}
    on_host = [tensor for tensor in inputs + outputs if tensor.is_cpu]
    indexes = name in ("aten::index", "aten::index_put_", "aten::index_put")
    # Indexing synchronises only with a boolean mask.
    syncs = any(t.dtype == torch.bool for t in inputs[1:]) if indexes else tags & _SYNCHRONISING
    # torch.tensor([1], device=...) makes a copy that the trace does not see.
    uploads = name == "aten::lift_fresh" and not on_host
    if syncs or uploads or any(name in _COPIES or tensor.dim() for tensor in on_host):
        return f"its {name} needs the host"
    rates = [a for a in operation._schema.arguments if a.name in ("dropout_p", "dropout")]
    no_dropout = rates and not given.get(rates[0].name, rates[0].default_value)
    if torch.Tag.nondeterministic_seeded in tags and not no_dropout:
        return f"its {name} draws from torch's generator, so a replay cannot be checked"
    return None


def report(kernel: str, arguments: Sequence[Any], written: Sequence[Any]) -> None:
    """Adds one of our own kernel launches, which torch does not see, to each active trace."""
    for mode in _get_current_dispatch_mode_stack():
        if isinstance(mode, OpTrace):
            mode.note(kernel, arguments, written)
