"""The steps of a fit, by autograd. The gradient's twin is native/kernels/gradient.cpp."""

import torch
from torch import Tensor

from runner.backends.meters import Meters, Totals
from runner.backends.steps import Apply, Gradient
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
    def __init__(self, step: Gradient, meters: Meters) -> None:
        self._step = step
        self._meters = meters
        self._parameters = list(step.policy.parameters())
        self._totals: Totals | None = None  # the loss names its results when it is first called

    def __call__(self, rows: Tensor) -> None:
        step = self._step
        columns = {name: column.index_select(0, rows) for name, column in step.columns.items()}
        with torch.enable_grad():
            outputs = step.policy(step.observations.index_select(0, rows))
            results = step.loss(*outputs, **columns, **step.coefficients)
            gradients = torch.autograd.grad(
                results["loss"], self._parameters, materialize_grads=True
            )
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
