"""The steps of an update in torch, with autograd. The engine records these same functions."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from runner.backends.meters import Meters, Totals
from runner.backends.steps import Apply, Differentiate, Gradient, Tensors
from runner.devices.compute import Compute, compiled
from runner.devices.transfer import transfer, zeros
from runner.engine.refusal import unrecorded
from runner.notices import ignore_note
from runner.optim.optimiser import Optimiser
from runner.policies.distributions import distribution

Notice = Callable[[str], None]


@torch.no_grad()
def run_apply(step: Apply) -> None:
    results = step.function(**step.inputs, **step.settings)
    for name, output in step.outputs.items():
        output.copy_(results[name])


def apply_on(
    device: torch.device, bind: Callable[[Apply], Callable[[], None]], step: Apply
) -> Callable[[], None]:
    """Runs the step on another device, and copies its inputs there and its outputs back."""
    inputs, outputs = (
        {name: zeros(t.shape, t.dtype, device, t.device) for name, t in tensors.items()}
        for tensors in (step.inputs, step.outputs)
    )
    there = bind(replace(step, inputs=inputs, outputs=outputs))

    def run() -> None:
        transfer(inputs.values(), step.inputs.values())
        there()
        transfer(step.outputs.values(), outputs.values())

    return run


def set_mode(module: nn.Module, training: bool) -> None:
    if module.training != training:
        module.train(training)


def set_gradients(
    modules: Sequence[nn.Module], loss: Tensor, inputs: Sequence[Tensor] = ()
) -> Sequence[Tensor]:
    """Sets each parameter's `.grad`, and returns the gradients with respect to `inputs`."""
    parameters = [*dict.fromkeys(p for module in modules for p in module.parameters())]
    learning = [parameter for parameter in parameters if parameter.requires_grad]
    gradients = torch.autograd.grad(loss, [*learning, *inputs], materialize_grads=True)
    grad_of = dict(zip(learning, gradients, strict=False))
    with torch.no_grad():
        for parameter in parameters:
            assert parameter.grad is not None, "the optimiser gives each parameter a gradient"
            gradient = grad_of.get(parameter)
            parameter.grad.zero_() if gradient is None else parameter.grad.copy_(gradient)
    return gradients[len(learning) :]


class ScalarLog:
    """Adds a function's scalar results to the meters. The caller increments `latest.count`."""

    latest: Totals

    def __init__(self, meters: Meters, recorded: bool = False) -> None:
        self._meters, self._allocating = meters, unrecorded if recorded else nullcontext
        self._totals: dict[tuple[str, ...], Totals] = {}  # a result may appear during the run

    def add(self, results: Tensors) -> None:
        scalars = {name: result.detach() for name, result in results.items() if not result.dim()}
        if (names := tuple(scalars)) not in self._totals:
            with self._allocating():
                self._totals[names] = self._meters.totals(names, scalars[names[0]].device)
        self.latest = self._totals[names]
        self.latest.sums.add_(torch.stack([scalar.float() for scalar in scalars.values()]))


def objective_results(step: Differentiate, compute: Compute, batch: Tensors) -> Tensors:
    def run(module: nn.Module, *inputs: Tensor, extras: dict[str, Tensor] | None = None) -> Tensor:
        if extras is None:
            return compute.forward(module, *inputs)[0]
        outputs = compute.forward(module, *inputs, extras=extras)[0]
        extras.update(_to_float32(extras))
        return outputs

    networks = {name: partial(run, module) for name, module in step.networks.items()}
    return step.objective(**networks, **batch)


def set_modes(step: Differentiate) -> None:
    for name, module in step.networks.items():
        set_mode(module, name in step.learn)


def set_objective_gradients(step: Differentiate, results: Tensors) -> None:
    if step.learn:
        set_gradients([step.networks[name] for name in step.learn], next(iter(results.values())))


def _to_float32(extras: Tensors) -> Tensors:
    return {name: x.float() if x.is_floating_point() else x for name, x in extras.items()}


def loss_results(step: Gradient, compute: Compute, batch: Tensors) -> tuple[Tensors, Tensor]:
    """Returns the loss's results and the last state, for a minibatch of `sample_columns`."""
    space, extras = step.policy.spaces.actions, dict[str, Tensor]()
    inputs = (batch["observations"], batch.get("state"), batch.get("starts"), extras)
    outputs, values, state = compute.forward(step.policy, *inputs)
    choice = distribution(space, outputs, batch.get("masks"))
    choice.extras = _to_float32(extras)
    columns = {name: batch[f"column {name}"] for name in step.columns}
    results = step.loss(choice, values, actions=batch["actions"], **columns, **step.coefficients)
    return results, state


def sample_columns(step: Gradient) -> dict[str, Tensor]:
    samples = step.samples
    columns = {"observations": samples.observations, "actions": samples.actions}
    columns |= {"masks": samples.masks} if step.policy.spaces.actions.masked else {}
    columns |= {"starts": samples.starts} if step.policy.state_size else {}
    return columns | {f"column {name}": column for name, column in step.columns.items()}


def eager_differentiate(
    step: Differentiate, meters: Meters, compute: Compute, notice: Notice = ignore_note
) -> Callable[[], None]:
    forward, log = partial(objective_results, step, compute, step.tensors), ScalarLog(meters)
    differentiate = compiled(forward, compute, notice, partial(set_objective_gradients, step))

    @torch.enable_grad()
    def run() -> None:
        set_modes(step)
        log.add(results := differentiate())
        log.latest.count += 1
        for name, output in step.outputs.items():
            output.copy_(results[name].detach())

    return run


def eager_gradient(
    step: Gradient, meters: Meters, compute: Compute, notice: Notice = ignore_note
) -> Callable[[Tensor], None]:
    policy, columns, log = step.policy, sample_columns(step), ScalarLog(meters)
    horizon = len(step.samples.starts) // len(step.samples.states)

    def forward(rows: Tensor) -> Tensors:
        batch = {name: column.index_select(0, rows) for name, column in columns.items()}
        if policy.state_size:
            batch["state"] = step.samples.states.index_select(0, rows[: len(rows) // horizon])
        return loss_results(step, compute, batch)[0]

    def backward(results: Tensors) -> None:
        set_gradients([policy], results["loss"])

    differentiate = compiled(forward, compute, notice, backward)

    @torch.enable_grad()
    def run(rows: Tensor) -> None:
        if policy.state_size:
            rows = rows.view(-1, horizon).T.flatten()  # as [time * env]
        set_mode(policy, training=True)
        log.add(results := differentiate(rows))
        log.latest.count += 1
        for name, output in step.outputs.items():
            if output.dim():
                output.index_copy_(0, rows, results[name].detach())
            else:
                output.copy_(results[name].detach())

    return run


def eager_optimise(optimiser: Optimiser, meters: Meters) -> Callable[[], None]:
    totals = meters.totals([optimiser.norm_name], optimiser.steps.device)

    def run() -> None:
        totals.sums.add_(optimiser.step())
        totals.count += 1

    return run
