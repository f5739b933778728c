"""Watches what a function gives the device, to tell whether a graph can stand in for it."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack
from torch.utils._pytree import tree_leaves

NO_ROOM = "there is no memory to check one"
_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_COPIES = ("aten::copy_", "aten::_to_copy")


def _tensors(values: Iterable[Any]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor) and value.numel()]


def _memory(tensor: Tensor) -> int:
    return tensor.data_ptr() - int(tensor.storage_offset()) * tensor.element_size()


class Watch(TorchDispatchMode):
    """With `keep`, it copies each lasting tensor before the first write to it."""

    def __init__(self, keep: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # Each operation with its numbers and its lasting tensors: all that a graph would fix.
        self.trace: list[object] = []
        self.obstacle: str | None = None
        self.before: dict[object, tuple[Tensor, Tensor]] = {}  # the tensor and its copy
        self._keep, self._copying = keep, False
        self._temporary = set[int]()

    def __enter__(self) -> "Watch":
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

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
        self._temporary |= {*map(_memory, outputs)} - {*map(_memory, inputs)}
        self.obstacle = self.obstacle or _obstacle(func, given, inputs, outputs)
        return results

    def note(self, operation: object, arguments: Sequence[Any], written: Sequence[Any]) -> None:
        self.trace.append((operation, *map(self._described, arguments)))
        self._copying = True
        for tensor in _tensors(written):
            place = self._described(tensor)
            if self._keep and _memory(tensor) not in self._temporary and place not in self.before:
                self._copy(place, tensor.detach())
        self._copying = False

    def _copy(self, place: object, tensor: Tensor) -> None:
        try:
            self.before[place] = (tensor, tensor.clone())
        except torch.OutOfMemoryError:
            self.before.clear()
            self._keep, self.obstacle = False, NO_ROOM

    def _described(self, value: Any) -> object:
        if not isinstance(value, Tensor):
            return repr(value)
        if value.is_cpu and not value.dim():  # a number, which a graph would fix too
            return repr(value.item())
        lasting = value.numel() and _memory(value) not in self._temporary
        return (lasting and value.data_ptr(), value.shape, value.stride(), value.dtype)


def _obstacle(
    operation: Any, given: dict[str, Any], inputs: list[Tensor], outputs: list[Tensor]
) -> str | None:
    name, tags = operation._schema.name, {*operation.tags}
    on_host = [tensor for tensor in inputs + outputs if tensor.is_cpu]
    indexes = name in ("aten::index", "aten::index_put_", "aten::index_put")
    # Indexing waits only where it is by flags.
    waits = any(t.dtype == torch.bool for t in inputs[1:]) if indexes else tags & _WAITS
    # As torch.tensor([1], device=...) does, whose copy is not seen.
    uploads = name == "aten::lift_fresh" and not on_host
    if waits or uploads or any(name in _COPIES or tensor.dim() for tensor in on_host):
        return f"its {name} needs the host"
    rates = [a for a in operation._schema.arguments if a.name in ("dropout_p", "dropout")]
    still = rates and not given.get(rates[0].name, rates[0].default_value)  # attention, or an RNN
    if torch.Tag.nondeterministic_seeded in tags and not still:
        return f"its {name} draws from torch's generator, so a replay cannot be checked"
    return None


def report(kernel: str, arguments: Sequence[Any], written: Sequence[Any]) -> None:
    """For what torch does not see."""
    for mode in _get_current_dispatch_mode_stack():
        if isinstance(mode, Watch):
            mode.note(kernel, arguments, written)
