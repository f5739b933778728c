"""Finds a function's hand-written kernel from the torch calls that the function makes.

A pattern is a hash of those calls, their constants and their data flow, on a small fixed input.
Names, comments and layout do not affect it, and any change to the arithmetic does. After changing
one of these functions, change its kernel to match, and then its pattern here.
tests/backends/test_patterns.py prints the new pattern.
"""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from runner.backends.fused.kernels import name_of
from runner.backends.steps import Apply
from runner.engine.reachable import PLAIN
from runner.engine.refusal import UnsupportedError
from runner.engine.watch import Watch
from runner.optim.optimiser import Optimiser, OptimiserConfig

_SIDE = 4  # the length of each axis of the fixed input


class Kernel(NamedTuple):
    inputs: str
    pattern: str
    shapes: Mapping[str, tuple[int, ...]] = {}  # for inputs with other lengths


KERNELS = {
    "gae": Kernel(
        "rewards values final_values terminated truncated ratios reward_scale",
        "0261dbf80a24",
        {"values": (_SIDE + 1, _SIDE)},
    ),
    "discounted_moments": Kernel("rewards terminated truncated before", "4475f5e853fc"),
    "prioritise": Kernel("advantages uniforms beta", "d2117ad4541a"),
    "standardise": Kernel("values mean variance", "c3fa64bc2f0e"),
    "moments": Kernel("rows", "d0c9f1941222"),
    "blend": Kernel("source target clock", "d3c2c18b11a3"),
    "perturb": Kernel("means deviations rows columns", "ef03d1bbd2ae"),
    "grad_deviations": Kernel("grad_weights rows columns", "9a14a47eea2b"),
    "normals": Kernel("key places", "98755f315b95", {"key": (3,)}),
}
OPTIMISER = "fe1fd757fc09"


class _CallRecorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[object] = []
        self._tensors: dict[int, tuple[int, Tensor]] = {}  # held, so that no id is reused

    def describe(self, value: Any) -> object:
        if isinstance(value, Tensor):
            return f"tensor {self._tensors.setdefault(id(value), (len(self._tensors), value))[0]}"
        if isinstance(value, Mapping):
            return {key: self.describe(value[key]) for key in sorted(value)}
        if isinstance(value, float):  # a C library may round the last digit differently
            return f"{value:.12g}"
        if isinstance(value, torch.device):
            return "device"
        return [*map(self.describe, value)] if isinstance(value, list | tuple) else value

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        self.calls.append(self.describe([name_of(function), args, kwargs or {}, result]))
        return result


def _pattern(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> str | None:
    calls = _CallRecorder()
    calls.describe(keywords)
    try:
        with torch.no_grad(), calls:
            calls.calls.append(calls.describe(function(*arguments, **keywords)))
    except Exception:  # It is a different function, so it runs in torch.
        return None
    return hashlib.sha256(repr(calls.calls).encode()).hexdigest()[:12]


def function_pattern(step: Apply, kernel: Kernel) -> str | None:
    inputs = {
        name: torch.ones(kernel.shapes.get(name, [_SIDE] * like.ndim), dtype=like.dtype)
        for name, like in step.inputs.items()
    }
    settings = {name: 1 / (i + 2) for i, name in enumerate(sorted(step.settings))}
    return _pattern(step.function, **inputs, **settings)


def optimiser_pattern(kind: type[Optimiser]) -> str | None:
    module = nn.ParameterList([torch.ones(2, 3), torch.ones(3), torch.ones(3, 2)])
    config = OptimiserConfig("muon", 0.9, 0.99, 1e-3, 2.0, 0.8, 5.0)
    return _pattern(kind.step, Optimiser(config, module, [*module][::2]))


def candidate_kernel(step: Apply) -> str | None:
    names = {*step.inputs}
    return next((name for name, k in KERNELS.items() if {*k.inputs.split()} == names), None)


def _require(function: Callable[..., Any], pattern: str | None, wanted: str) -> None:
    name = getattr(function, "__qualname__", name_of(function))
    if pattern != wanted:
        raise UnsupportedError(f"{name} differs from the torch code that its kernel implements")
    for place in Watch([function]).places:
        if place.is_users and place.is_variable and isinstance(place.value, PLAIN):
            raise UnsupportedError(f"{name} reads {place.name}, which its kernel would ignore")


def kernel_for(step: Apply) -> str:
    if not (name := candidate_kernel(step)):
        raise UnsupportedError(f"{name_of(step.function)} has no kernel")
    _require(step.function, function_pattern(step, KERNELS[name]), KERNELS[name].pattern)
    return name


def require_plain_optimiser(optimiser: Optimiser) -> None:
    _require(type(optimiser).step, optimiser_pattern(type(optimiser)), OPTIMISER)
