"""Binds the hand-written kernels: the optimiser, and functions such as `gae`."""

from collections.abc import Callable
from dataclasses import dataclass

from runner.backends.meters import Meters, Totals
from runner.backends.steps import Apply
from runner.devices.transfer import CPU
from runner.engine.executable import shared
from runner.extension import native
from runner.optim.optimiser import Optimiser


@dataclass(frozen=True)
class CountedKernel:
    """A kernel that adds to `totals` each time it runs."""

    kernel: native.Step
    totals: Totals
    to_reseed: native.Batch | None = None  # the kernel again, if it draws random numbers

    def __call__(self) -> None:
        self.kernel()
        self.totals.count += 1


def name_of(function: Callable[..., object]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def apply(kernel: str, engine: native.Engine, step: Apply) -> Callable[[], None]:
    arrays = {name: shared(tensor) for name, tensor in {**step.inputs, **step.outputs}.items()}
    bound: native.Step = getattr(native, kernel)(engine, **arrays, **step.settings)
    return bound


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
    return CountedKernel(kernel, totals)
