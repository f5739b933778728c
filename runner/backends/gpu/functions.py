"""The kernels of native/gpu/functions.hpp, as twins of Python functions and of the host's draws."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from runner.backends.draws import Fill
from runner.backends.steps import Apply
from runner.devices.gpu.launch import Launch
from runner.devices.gpu.unit import Gpu, Unit
from runner.devices.streams import advanced
from runner.policies.distributions import normal_quantile

UNIT = Unit("functions")


def gae(step: Apply, gpu: Gpu) -> Callable[[], None]:
    out = step.outputs
    advantages, returns = out["advantages"], out["returns"]
    horizon, envs = advantages.shape
    given = {**step.inputs, **step.settings, "advantages": advantages, "returns": returns}
    kernel = Launch(gpu, UNIT, "gae", envs, horizon=horizon, **given)

    def run() -> None:
        kernel()
        _moments(advantages, out["mean"], out["variance"])
        out["explained_variance"].copy_(1 - out["variance"] / (returns.var(correction=0) + 1e-12))

    return run


def discounted_moments(step: Apply, gpu: Gpu) -> Callable[[], None]:
    out, returns = step.outputs, torch.zeros_like(step.inputs["rewards"])
    horizon, envs = returns.shape
    given = {**step.inputs, **step.settings, "returns": returns, "after": out["after"]}
    kernel = Launch(gpu, UNIT, "discount", envs, horizon=horizon, **given)

    def run() -> None:
        kernel()
        _moments(returns, out["mean"], out["variance"])

    return run


def normals(step: Apply, gpu: Gpu) -> Callable[[], None]:
    values = step.outputs["values"]
    kernel = Launch(gpu, UNIT, "stream_uniforms", len(values), **step.inputs, out=values)

    def run() -> None:
        kernel()
        values.copy_(normal_quantile(values))
        step.outputs["next_key"].copy_(advanced(step.inputs["key"]))

    return run


def _moments(values: Tensor, mean: Tensor, variance: Tensor) -> None:
    for out, found in zip((variance, mean), torch.var_mean(values, correction=0), strict=True):
        out.copy_(found)


KERNELS = {kernel.__name__: kernel for kernel in (gae, discounted_moments, normals)}


class GpuDraws:
    """Meets `Draws`."""

    def __init__(self, gpu: Gpu) -> None:
        self._launch = partial(Launch, gpu, UNIT)

    def shuffle(self, out: Tensor, seed: int, stream: int, run: int) -> Fill:
        return self._filling("shuffle", out, seed=seed, stream=stream, run=run)

    def uniforms(self, out: Tensor, seed: int, stream: int) -> Fill:
        return self._filling("draw_uniforms", out, seed=seed, stream=stream)

    def action_uniforms(self, out: Tensor, seed: int, stream: int) -> Fill:
        _, envs, parts = out.shape
        return self._filling(
            "action_uniforms", out, seed=seed, stream=stream, envs=envs, parts=parts
        )

    def _filling(self, name: str, out: Tensor, **numbers: int) -> Fill:
        return lambda step: self._launch(name, out.numel(), **numbers, step=step, out=out)()
