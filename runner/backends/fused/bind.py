"""Binds each step to its kernel. A Python function's twin is the kernel that has its name."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from runner.backends.fused.network import NoTwinError, fuse_network, shared
from runner.backends.fused.trace import Trace
from runner.backends.meters import Meters, Totals
from runner.backends.steps import Apply, Collect, Differentiate, Gradient
from runner.backends.stepwise import Stepwise
from runner.devices.transfer import CPU
from runner.envs.native import NativeEnvs
from runner.errors import first_line
from runner.extension import native
from runner.optim.optimiser import Optimiser


@dataclass(frozen=True)
class Counted:
    """A kernel that adds to `totals` each time it runs."""

    kernel: native.Step
    totals: Totals

    def __call__(self) -> None:
        self.kernel()
        self.totals.count += 1


def name_of(function: Callable[..., object]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def collect(step: Collect, engine: native.Engine) -> Callable[[int], None]:
    """A native env is stepped inside the kernel, and any other between its calls."""
    arrays = {name: shared(t) for name, t in vars(step.rollout).items()}
    del arrays["idle"], arrays["unfinished"]
    following = native.Sequels(arrays.pop("next_observations"), arrays.pop("next_masks"))
    network, rollout = fuse_network(step.policy), native.Rollout(**arrays)
    if isinstance(step.envs, NativeEnvs):
        sequels = following if step.rollout.sequels else None
        return native.Collect(
            engine, network, step.envs.batch, rollout, step.greedy, sequels, step.needed
        ).run
    return Stepwise(step.envs, step.rollout, native.Actor(engine, network, rollout, step.greedy))


def apply(step: Apply, engine: native.Engine) -> Callable[[], None]:
    if name_of(step.function) not in native.functions:
        raise NoTwinError(f"{name_of(step.function)} has no kernel")
    arrays = {name: shared(tensor) for name, tensor in {**step.inputs, **step.outputs}.items()}
    try:
        kernel: native.Step = getattr(native, name_of(step.function))(
            engine, **arrays, **step.settings
        )
    except TypeError:
        raise NoTwinError(
            f"the kernel for {name_of(step.function)} takes other arguments"
        ) from None
    return kernel


def differentiate(step: Differentiate, engine: native.Engine, meters: Meters) -> Counted:
    try:
        trace = Trace(step, engine)
        totals = meters.totals(trace.diagnostics, CPU)
        graph = native.Graph(engine, trace.rows, trace.nodes, trace.kept, shared(totals.sums))
    except (TypeError, ValueError) as error:  # a fault of the objective shows when torch runs it
        raise NoTwinError(f"the objective does not fit the kernels: {first_line(error)}") from None
    return Counted(graph, totals)


def gradient(step: Gradient, engine: native.Engine, meters: Meters) -> Callable[[Tensor], None]:
    name = name_of(step.loss)
    head = native.head_names(engine).get(name)
    if head is None:
        raise NoTwinError(f"the loss {getattr(step.loss, '__qualname__', name)} has no kernel")
    if not (
        {*head.columns[: head.required_columns]} <= {*step.columns} <= {*head.columns}
        and {*step.coefficients} == {*head.coefficients}
        and {*step.outputs} <= {*head.diagnostics, *head.results}
    ):
        raise NoTwinError(f"the kernel for {name} takes other arguments")
    if not all(parameter.requires_grad for parameter in step.policy.parameters()):
        raise NoTwinError("the kernels do not freeze parameters")
    network = fuse_network(step.policy)
    totals = meters.totals(head.diagnostics, CPU)
    latest = shared(torch.zeros_like(totals.sums))
    kernel = native.Gradient(
        engine,
        network,
        name,
        native.Samples(**{key: shared(tensor) for key, tensor in vars(step.samples).items()}),
        [shared(step.columns[key]) if key in step.columns else None for key in head.columns],
        [shared(step.coefficients[key]) for key in head.coefficients],
        [shared(step.outputs[key]) if key in step.outputs else None for key in head.results],
        latest,
        shared(totals.sums),
    )
    kept = [
        (shared(step.outputs[key]), i)
        for i, key in enumerate(head.diagnostics)
        if key in step.outputs
    ]

    def run(rows: Tensor) -> None:
        kernel.run(rows.numpy())
        totals.count += 1
        for output, index in kept:
            output[()] = latest[index]

    return run


def optimise(optimiser: Optimiser, engine: native.Engine, meters: Meters) -> Callable[[], None]:
    config, flat = optimiser.config, optimiser.flat
    totals = meters.totals([optimiser.norm_name], CPU)
    kernel = native.Optimiser(
        engine,
        shared(flat.parameters),
        shared(flat.gradients),
        shared(optimiser.first),
        shared(optimiser.second),
        shared(optimiser.steps),
        shared(optimiser.fault),
        shared(optimiser.learning_rate),
        [(flat.offset(matrix), matrix.shape[0], matrix.shape[1]) for matrix in optimiser.matrices],
        config.beta1,
        config.beta2,
        config.epsilon,
        optimiser.max_gradient_norm,
        config.muon_momentum,
        config.muon_rate,
        shared(totals.sums),
    )
    return Counted(kernel, totals)
