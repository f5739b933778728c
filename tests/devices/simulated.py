"""A second torch device, `sim:0`, for machines that have none.

It computes on the CPU, but as strictly as an accelerator: it refuses operations that mix devices,
float64 (as MPS does), `.numpy()`, and non-blocking copies. It rests on private API, and cannot be
uninstalled, so only tests use it, in a process of their own.
"""

from collections import Counter

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
counts = Counter()  # "reads" to the host, and "writes" from it
faults = {}  # by operation: a function that corrupts its result
tape = None  # a `Tape`, while a graph is captured

_COPIES = (aten.copy_.default, aten._to_copy.default)
_library = None


class SimTensor(torch.Tensor):
    """Its data hangs on its storage, so that views and `.data = ...` behave as they really do."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def wrap(host):
        if host.dtype == torch.float64:
            raise TypeError("sim has no float64")
        tensor = torch.Tensor._make_wrapper_subclass(
            SimTensor,
            host.shape,
            strides=host.stride(),
            storage_offset=host.storage_offset(),
            dtype=host.dtype,
            device="sim:0",
        )
        tensor.untyped_storage().host = host.untyped_storage()
        return tensor

    def unwrap(self):
        place = (self.untyped_storage().host, self.storage_offset(), self.shape, self.stride())
        return torch.empty(0, dtype=self.dtype).set_(*place)

    def data_ptr(self):
        return self.untyped_storage().host.data_ptr() + self.storage_offset() * self.element_size()

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy.__dict__.update(self.__dict__)  # such as the mark of a Parameter
        return copy

    def __repr__(self):
        return f"SimTensor({self.unwrap()})"

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, dict(kwargs or {}))


def tree_map(function, node):
    """Many times quicker than torch's own, which was most of this device's time."""
    kind = type(node)
    if kind is dict:
        return {name: tree_map(function, value) for name, value in node.items()}
    if kind is tuple or kind is list:
        return kind([tree_map(function, value) for value in node])
    return function(node)


def tree_leaves(node):
    leaves = []
    tree_map(leaves.append, node)
    return leaves


class Tape:
    """As a CUDA graph: the same operations on the same memory, with no Python and no host.

    What is recorded has to be computed, for its shapes. `undo` then takes its writes back.
    """

    def __init__(self):
        self._work, self._before = [], []

    def add(self, work, written):
        self._before += [(tensor, tensor.clone()) for tensor in written]
        self._work.append(work)

    def record(self, operation, args, kwargs):
        declared = operation._schema.arguments
        given = dict(zip((a.name for a in declared), args, strict=False)) | kwargs
        written = tree_leaves([given[a.name] for a in declared if a.is_write and a.name in given])
        kept = []

        def work():
            for old, new in zip(kept, tree_leaves(operation(*args, **kwargs)), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

        self.add(work, written)
        result = operation(*args, **kwargs)
        kept += tree_leaves(result)
        return result

    def undo(self):
        for tensor, before in reversed(self._before):
            tensor.copy_(before)

    @torch.no_grad()
    def replay(self):
        for work in self._work:
            work()


def _run(operation, args, kwargs):
    before = counts.total()
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_host = [tensor for tensor in tensors if not isinstance(tensor, SimTensor)]
    to_host = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
    if operation in _COPIES:
        if kwargs.get("non_blocking") or args[2:] == (True,):
            raise RuntimeError("a non-blocking copy is safe on CUDA alone")
        to_host |= operation is aten.copy_.default and not isinstance(args[0], SimTensor)
        if to_host or on_host:
            counts["reads" if to_host else "writes"] += 1
    elif any(tensor.dim() for tensor in on_host):
        raise RuntimeError(f"{operation} got tensors on both sim:0 and cpu")
    elif (
        operation is aten._local_scalar_dense.default
        or torch.Tag.dynamic_output_shape in operation.tags
    ):
        counts["reads"] += 1

    if tape and counts.total() > before:
        raise RuntimeError(f"{operation} is not permitted while a graph is captured")
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    host_args, kwargs = tree_map(
        lambda x: x.unwrap() if isinstance(x, SimTensor) else x, (args, kwargs)
    )
    result = tape.record(operation, host_args, kwargs) if tape else operation(*host_args, **kwargs)
    result = faults.get(operation, lambda result: result)(result)
    if operation._schema.arguments[0].is_write:
        return args[0]
    if to_host:
        return result
    return tree_map(lambda x: SimTensor.wrap(x) if isinstance(x, torch.Tensor) else x, result)


def install():
    global _library
    _setup_privateuseone_for_python_backend("sim")
    _library = torch.library.Library("aten", "IMPL")
    for operation in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default):
        _library.impl(
            operation,
            lambda *a, op=operation, **k: _run(op, a, k | {"device": torch.device("sim")}),
            "PrivateUse1",
        )
