"""The steps of a fit, by autograd. The gradient's twin is native/kernels/gradient.cpp."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from runner.backends.meters import Meters, Totals
from runner.backends.steps import Apply, Gradient, Tensors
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
        self._parameters = [p for p in step.policy.parameters() if p.requires_grad]
        self._times = len(step.samples.starts) // len(step.samples.states)
        self._totals: Totals | None = None  # the loss names its results when it is first called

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
        if not self._step.policy.training:
            self._step.policy.train()
        if self._step.policy.state_size:
            rows = rows.view(-1, self._times).T.flatten()  # as [time * env]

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
            for name, output in self._step.outputs.items():
                if output.dim():
                    output.index_copy_(0, rows, results[name])
                else:
                    output.copy_(results[name])
            scalars = {name: result for name, result in results.items() if not result.dim()}
            self._totals = self._totals or self._meters.totals(list(scalars), rows.device)
            self._totals.sums.add_(torch.stack(list(scalars.values())))
            self._totals.count += 1


class EagerOptimise:
    def __init__(self, optimiser: Optimiser, meters: Meters) -> None:
        self._optimiser = optimiser
        self._totals = meters.totals(["gradient_norm"], optimiser.steps.device)

    def __call__(self) -> None:
        self._totals.sums.add_(self._optimiser.step())
        self._totals.count += 1
