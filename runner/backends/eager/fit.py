"""The steps of a fit, by autograd. The twins are native/kernels/gradient.cpp and graph.cpp."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from runner.backends.meters import Meters, Totals
from runner.backends.steps import Apply, Differentiate, Gradient, Network, Tensors
from runner.devices.compute import PLAIN, Compiled, Compute
from runner.notices import unsaid
from runner.optim.optimiser import Optimiser
from runner.policies.distributions import distribution


class EagerApply:
    def __init__(self, step: Apply) -> None:
        self._step = step

    @torch.no_grad()
    def __call__(self) -> None:
        results = self._step.function(**self._step.inputs, **self._step.settings)
        for name, output in self._step.outputs.items():
            output.copy_(results[name])


class _Autograd:
    """Sets the parameters' gradients by one of a function's results, and logs its scalars."""

    def __init__(
        self,
        function: Callable[..., Tensors],
        modules: Sequence[nn.Module],
        meters: Meters,
        compute: Compute,
        notice: Callable[[str], None],
    ) -> None:
        self._function = Compiled(function, compute, notice)
        self._modules, self._meters = modules, meters
        self._parameters = [p for module in modules for p in module.parameters() if p.requires_grad]
        self._totals: Totals | None = None  # the function names its results when it is first called

    @torch.no_grad()
    def __call__(self, *inputs: Tensor, minimise: str | None = None) -> Tensors:
        for module in self._modules:
            if not module.training:
                module.train()

        @torch.enable_grad()
        def differentiate(function: Callable[..., Tensors]) -> tuple[Tensors, Sequence[Tensor]]:
            results = function(*inputs)
            loss = results[minimise or next(iter(results))]
            return results, torch.autograd.grad(loss, self._parameters, materialize_grads=True)

        results, gradients = self._function.use(differentiate)
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            assert parameter.grad is not None, "the optimiser gives each parameter a gradient"
            parameter.grad.copy_(gradient)
        scalars = {name: result for name, result in results.items() if not result.dim()}
        self._totals = self._totals or self._meters.totals(list(scalars), gradients[0].device)
        self._totals.sums.add_(torch.stack(list(scalars.values())))
        self._totals.count += 1
        return {name: result.detach() for name, result in results.items()}


class EagerDifferentiate:
    def __init__(
        self,
        step: Differentiate,
        meters: Meters,
        compute: Compute = PLAIN,
        notice: Callable[[str], None] = unsaid,
    ) -> None:
        def outputs_of(module: nn.Module) -> Network:
            return lambda *inputs: compute.forward(module, *inputs)[0]

        networks = {name: outputs_of(module) for name, module in step.networks.items()}
        learning = [step.networks[name] for name in step.learn]
        self._outputs = step.outputs
        self._autograd = _Autograd(
            lambda: step.objective(**networks, **step.tensors), learning, meters, compute, notice
        )

    def __call__(self) -> None:
        results = self._autograd()
        for name, output in self._outputs.items():
            output.copy_(results[name])


class EagerGradient:
    def __init__(
        self,
        step: Gradient,
        meters: Meters,
        compute: Compute = PLAIN,
        notice: Callable[[str], None] = unsaid,
    ) -> None:
        self._step = step
        self._compute = compute
        self._autograd = _Autograd(self._forward, [step.policy], meters, compute, notice)
        self._times = len(step.samples.starts) // len(step.samples.states)

    def _forward(self, rows: Tensor) -> Tensors:
        step, samples = self._step, self._step.samples

        def take(tensor: Tensor) -> Tensor:
            return tensor.index_select(0, rows)

        inputs = [take(samples.observations)]
        if step.policy.state_size:
            envs = rows[: len(rows) // self._times]
            inputs += [samples.states.index_select(0, envs), take(samples.starts)]
        outputs, values, _ = self._compute.forward(step.policy, *inputs)
        space = step.policy.spaces.actions
        choice = distribution(space, outputs, take(samples.masks) if space.masked else None)
        columns = {name: take(column) for name, column in step.columns.items()}
        return step.loss(
            choice, values, actions=take(samples.actions), **columns, **step.coefficients
        )

    def __call__(self, rows: Tensor) -> None:
        if self._step.policy.state_size:
            rows = rows.view(-1, self._times).T.flatten()  # as [time * env]
        results = self._autograd(rows, minimise="loss")
        for name, output in self._step.outputs.items():
            if output.dim():
                output.index_copy_(0, rows, results[name])
            else:
                output.copy_(results[name])


class EagerOptimise:
    def __init__(self, optimiser: Optimiser, meters: Meters) -> None:
        self._optimiser = optimiser
        self._totals = meters.totals([optimiser.norm_name], optimiser.steps.device)

    def __call__(self) -> None:
        self._totals.sums.add_(self._optimiser.step())
        self._totals.count += 1
