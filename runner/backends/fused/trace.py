"""Calls an objective once, and records it as the nodes of native/kernels/graph.hpp."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from runner.backends.fused.network import NoTwinError, choosing, fuse_network, shared
from runner.backends.steps import Differentiate, Network, Tensors, head
from runner.extension import native


def _has_tensor(values: Iterable[object]) -> bool:
    return any(
        isinstance(value, Tensor) or (isinstance(value, tuple | list) and _has_tensor(value))
        for value in values
    )


def _outputs_of(module: nn.Module) -> Network:
    @head
    def network(*inputs: Tensor) -> Tensor:
        outputs: Tensor = module(*inputs)[0]
        return outputs

    return network


class Trace(TorchFunctionMode):
    """Torch shows it each call of a network or a head, and every operation outside those."""

    def __init__(self, step: Differentiate, engine: native.Engine) -> None:
        self.nodes: list[native.Given | native.Forward | native.Call] = []
        self.heads: list[Callable[..., Any]] = []
        self.diagnostics: list[str] = []
        self.rows = len(next(iter(step.tensors.values())))
        self._step, self._twins = step, native.function_names(engine)
        self._values: list[Tensor] = []
        self._last: Tensors = {}
        self._fused: dict[str, native.Network] = {}
        self._learnt: set[str] = set()

        networks = {name: _outputs_of(module) for name, module in step.networks.items()}
        self._names = {network: name for name, network in networks.items()}
        with torch.enable_grad(), self:
            results = step.objective(**networks, **step.tensors)
        if [*map(id, results.values())] != [*map(id, self._last.values())] or [*results] != [
            *self._last
        ]:
            raise NoTwinError("the objective does not return what its last head gave")
        if unused := {*step.learn} - self._learnt:
            raise NoTwinError(f"the objective takes no gradient by {min(unused)}")
        self.kept = {self._number(results[name]): shared(to) for name, to in step.outputs.items()}

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords, name = keywords or {}, getattr(function, "__name__", str(function))
        if function in self._names:
            return self._forward(function, *arguments)
        if name in self._twins and hasattr(function, "__wrapped__"):
            return self._call(function, inspect.signature(function).bind(*arguments, **keywords))
        result = function(*arguments, **keywords)
        if _has_tensor([result, *arguments, *keywords.values()]):
            raise NoTwinError(f"the objective uses {name}, which has no kernel")
        return result

    def _number(self, tensor: Tensor) -> int:
        for number, value in enumerate(self._values):
            if value is tensor:
                return number
        self.nodes.append(native.Given(self._given(tensor).reshape(self.rows, tensor[0].numel())))
        self._values.append(tensor)
        return len(self._values) - 1

    def _given(self, tensor: Tensor) -> Any:
        if not any(tensor is given for given in self._step.tensors.values()):
            raise NoTwinError("the objective uses a tensor that the step was not given")
        return shared(tensor)

    def _forward(self, network: Network, observations: Tensor, *more: Tensor) -> Tensor:
        name, learns = self._names[network], self._names[network] in self._step.learn
        module = self._step.networks[name]
        if len(more) > 1:
            raise NoTwinError(f"{name} takes several further inputs")
        if learns and not all(parameter.requires_grad for parameter in module.parameters()):
            raise NoTwinError("the kernels do not freeze parameters")
        if name not in self._fused:
            self._fused[name] = fuse_network(module, sum(tensor.shape[1] for tensor in more))
        outputs = network(observations, *more)
        further = self._number(more[0]) if more else None
        rows, differentiated = self._given(observations), outputs.requires_grad
        self.nodes.append(native.Forward(self._fused[name], rows, further, differentiated, learns))
        self._values.append(outputs)
        if differentiated:
            self._learnt.add(name)
        return outputs

    def _call(self, function: Any, call: inspect.BoundArguments) -> Tensors:
        twin, given = self._twins[function.__name__], call.arguments
        results: Tensors = function(*call.args, **call.kwargs)
        if (
            {*given} - {"space"} != {*twin.inputs, *twin.settings}
            or _has_tensor(given[name] for name in twin.settings)
            or not isinstance(results, Mapping)
            or [*results] != [*twin.diagnostics, *twin.results]
        ):
            raise NoTwinError(f"the kernel for {function.__name__} takes other arguments")
        inputs = [self._number(given[name]) for name in twin.inputs]
        space = choosing(given["space"]) if "space" in given else None
        settings = [given[name] for name in twin.settings]
        differentiated = any(result.requires_grad for result in results.values())
        self.nodes.append(native.Call(function.__name__, inputs, space, settings, differentiated))
        self._values += [results[name] for name in twin.results]
        self.heads.append(function.__wrapped__)
        self.diagnostics, self._last = twin.diagnostics, dict(results)
        return results
