"""Compares each hand-written kernel with its torch version on small random inputs.

This catches a kernel that is wrong on this machine. runner/engine/checking.py checks the engine.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from runner.backends.eager.update import eager_optimise, run_apply
from runner.backends.fused import kernels
from runner.backends.meters import Meters
from runner.backends.steps import Apply
from runner.devices.gpu.interface import Gpu
from runner.engine.refusal import UnsupportedError
from runner.extension import native
from runner.optim.optimiser import Optimiser
from runner.replay import PrioritizedReplay
from runner.replay.arguments import shape_of

# Runs the kernel (True) or torch (False) on inputs from the generator, and returns the results.
Check = Callable[[bool, torch.Generator], dict[str, Tensor]]

_TIMES, _ENVS = 4, 24
_TOLERANCE = 1e-4
# Rounding can put a value on the other side of a ReLU or a clip, but hardly twice in a row.
_TRIES = 2


def compare(what: str, check: Check) -> None:
    for seed in range(_TRIES):
        try:
            fused = check(True, torch.Generator().manual_seed(seed))
        except (TypeError, ValueError) as error:
            raise UnsupportedError(f"{what} and its kernel take different arguments") from error
        plain = check(False, torch.Generator().manual_seed(seed))
        wrong = [name for name in plain if not _close(fused[name], plain[name])]
        if not wrong:
            return
    raise UnsupportedError(f"{what} differs from its kernel, in {wrong[0]}")


def _close(fused: Tensor, plain: Tensor) -> bool:
    fused, plain = fused.double(), plain.double()
    # A scalar is a mean of terms near 1, and may itself be near 0.
    size = plain.norm() + (1e-6 if plain.dim() else 0.1)
    return bool((fused - plain).norm() <= _TOLERANCE * size)


def _random_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    if tensor.dim() == 0 and not tensor.is_floating_point():  # a step count; 0 makes an update due
        return torch.zeros_like(tensor)
    if tensor.dim() == 0:  # a coefficient or a variance: positive, and large enough to show
        return torch.empty(()).uniform_(0.2, 0.6, generator=generator)
    if tensor.is_floating_point():
        return torch.randn(tensor.shape, generator=generator)
    high = 2 if tensor.dtype == torch.bool else 256
    return torch.randint(high, tensor.shape, generator=generator).to(tensor.dtype)


def apply(step: Apply, kernel: Callable[[Apply], Callable[[], None]]) -> None:
    # Shorten each axis. Lengths that differ by one, such as T and T + 1, keep that difference.
    tensors = [*step.inputs.values(), *step.outputs.values()]
    shorter: dict[int, int] = {}
    for length in sorted({length for tensor in tensors for length in tensor.shape}):
        shorter[length] = shorter[length - 1] + 1 if length - 1 in shorter else min(length, 19)

    def shrink(tensor: Tensor) -> Tensor:
        return torch.empty([shorter[length] for length in tensor.shape], dtype=tensor.dtype)

    def check(fused: bool, generator: torch.Generator) -> dict[str, Tensor]:
        inputs, outputs = (
            {name: _random_like(shrink(tensor), generator) for name, tensor in group.items()}
            for group in (step.inputs, step.outputs)
        )
        small = replace(step, inputs=inputs, outputs=outputs)
        kernel(small)() if fused else run_apply(small)
        return outputs

    compare(f"{kernels.name_of(step.function)} in Python", check)


def replay(
    options: dict[str, Any], gpu: Gpu | None = None, device: torch.device | None = None
) -> None:
    """Checks a small buffer with the same options, filled until it wraps around.

    It checks the CPU's kernels, or those of `gpu`, or the torch code on `device`.
    """
    given = inspect.signature(PrioritizedReplay).bind_partial(**options)
    given.apply_defaults()
    options = given.arguments
    features, parts = (shape_of(key, options[key]) for key in ("observation_shape", "action_shape"))

    def check(fused: bool, generator: torch.Generator) -> dict[str, Tensor]:
        sizes = {"capacity": 3 * _ENVS, "num_envs": 3, "max_batch_size": _ENVS}
        small: dict[str, Any] = {**options, **sizes, "memory_budget": None}
        small |= {"device": gpu.device, "kernels": gpu} if gpu and fused else {"kernels": fused}
        small |= {"device": device, "kernels": False} if device and fused else {}
        buffer = PrioritizedReplay(**small)

        def flags(*row: int) -> Tensor:
            return torch.rand(_TIMES * _ENVS, *row, generator=generator) < 0.2

        buffer.insert(
            flags(*features).float(),
            flags(*parts).to(options["action_dtype"]),
            flags().float(),
            flags(*features).float(),
            flags(),
            flags(),
            next_masks=flags(options["mask_size"]) if options["mask_size"] else None,
        )
        errors = torch.randn(_ENVS, generator=generator)
        buffer.update_priorities(buffer.sample_indices(_ENVS), errors)
        return {name: tensor.cpu() for name, tensor in vars(buffer.sample(_ENVS)).items()}

    compare("replay in Python", check)


def optimise(optimiser: Optimiser, engine: native.Engine) -> None:
    def check(fused: bool, generator: torch.Generator) -> dict[str, Tensor]:
        shapes = ((24, 7), (24,), (9, 24), (9,))
        module = torch.nn.ParameterList(torch.randn(s, generator=generator) for s in shapes)
        small = Optimiser(optimiser.config, module, list(module)[::2])
        small.learning_rate.fill_(1)
        meters = Meters()
        run = kernels.optimise(small, engine, meters) if fused else eager_optimise(small, meters)
        for spread in (1, 0.01, 10):  # with and without clipping
            small.flat.gradients.normal_(0, spread, generator=generator)
            run()
        means = {name: torch.tensor(mean) for name, mean in meters.take_means().items()}
        return {"the weights": small.flat.parameters, **small.state(), **means}

    compare("the optimiser in Python", check)
