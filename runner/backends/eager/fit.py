"""The steps of a fit, by autograd. The gradient's twin is native/kernels/gradient.cpp."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from runner.backends.meters import Meters, Totals
from runner.backends.steps import Apply, Gradient, Tensors
from runner.devices.compute import PLAIN, Compiled, Compute
from runner.notices import unsaid
from runner.optim.optimiser import Optimiser


class EagerApply:
    def __init__(self, step: Apply) -> None:
        self._step = step

    @torch.no_grad()
    def __call__(self) -> None:
        results = self._step.function(**self._step.inputs, **self._step.settings)
        for name, output in self._step.outputs.items():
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
        self._meters = meters
        self._compute = compute
        self._loss = Compiled(self._forward, compute, notice)
        self._parameters = list(step.policy.parameters())
        self._totals: Totals | None = None  # the loss names its results when it is first called

    def _forward(self, rows: Tensor) -> Tensors:
        step = self._step
        columns = {name: column.index_select(0, rows) for name, column in step.columns.items()}
        outputs = self._compute.forward(step.policy, step.observations.index_select(0, rows))
        return step.loss(*outputs, **columns, **step.coefficients)

    def __call__(self, rows: Tensor) -> None:
        @torch.enable_grad()
        def differentiate(forward: Callable[[Tensor], Tensors]) -> tuple[Tensors, Sequence[Tensor]]:
            results = forward(rows)
            loss = results["loss"]
            return results, torch.autograd.grad(loss, self._parameters, materialize_grads=True)

        results, gradients = self._loss.use(differentiate)
        with torch.no_grad():
            for parameter, gradient in zip(self._parameters, gradients, strict=True):
                assert parameter.grad is not None, "the optimiser gives each parameter a gradient"
                parameter.grad.copy_(gradient)
            self._totals = self._totals or self._meters.totals(list(results), rows.device)
            self._totals.sums.add_(torch.stack(list(results.values())))
            self._totals.count += 1


class EagerOptimise:
    def __init__(self, optimiser: Optimiser, meters: Meters) -> None:
        self._optimiser = optimiser
        self._totals = meters.totals(["gradient_norm"], optimiser.steps.device)

    def __call__(self) -> None:
        self._totals.sums.add_(self._optimiser.step())
        self._totals.count += 1
