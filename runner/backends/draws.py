"""Fills tensors on any device with random numbers from the CPU's kernels.

Each method returns a function of a step number. The seed, stream and step determine the numbers.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from runner.devices.transfer import CPU, transfer, zeros
from runner.extension import native

Fill = Callable[[int], None]


class HostDraws:
    def __init__(self, pool: native.Pool | None = None) -> None:
        self._pool = pool

    def shuffle(self, out: Tensor, seed: int, stream: int, run: int) -> Fill:
        """Binds a permutation in which each block of `run` neighbours stays together."""
        pool = self._pool or native.Pool(1)
        return _filling(out, lambda step, to: native.shuffle(pool, seed, stream, step, run, to))

    def uniforms(self, out: Tensor, seed: int, stream: int) -> Fill:
        return _filling(out, lambda step, to: native.draw_uniforms(seed, stream, step, to))

    def action_uniforms(self, out: Tensor, seed: int, stream: int) -> Fill:
        """Binds uniforms of shape `[time, env, part]`. `stream` is the first env's index."""
        return _filling(out, lambda step, to: native.action_uniforms(seed, stream, step, to))


def _filling(out: Tensor, draw: Callable[[int, NDArray[Any]], None]) -> Fill:
    host = out if out.is_cpu else zeros(out.shape, out.dtype, CPU, out.device)
    array = host.numpy()

    def fill(step: int) -> None:
        draw(step, array)
        transfer([out], [host])

    return fill
