"""Binds the kernels of native/gpu/functions.hpp: GAE, discounted returns and random numbers."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from runner.backends.draws import Fill
from runner.backends.steps import Apply, Tensors
from runner.devices.gpu.interface import Gpu, Unit
from runner.devices.gpu.launch import Launch
from runner.devices.philox import advanced
from runner.policies.distributions import normal_quantile

UNIT = Unit("functions")


def gae(step: Apply, gpu: Gpu) -> Callable[[], None]:
    out = step.outputs
    advantages, returns = out["advantages"], out["returns"]
    horizon, envs = advantages.shape
    arguments = {**step.inputs, **step.settings, "advantages": advantages, "returns": returns}
    kernel = Launch(gpu, UNIT, "gae", envs, horizon=horizon, **arguments)

    def run() -> None:
        kernel()
        _store_moments(advantages, out)
        out["explained_variance"].copy_(1 - out["variance"] / (returns.var(correction=0) + 1e-12))

    return run


def discounted_moments(step: Apply, gpu: Gpu) -> Callable[[], None]:
    out, returns = step.outputs, torch.zeros_like(step.inputs["rewards"])
    horizon, envs = returns.shape
    arguments = {**step.inputs, **step.settings, "returns": returns, "after": out["after"]}
    kernel = Launch(gpu, UNIT, "discount", envs, horizon=horizon, **arguments)

    def run() -> None:
        kernel()
        _store_moments(returns, out)
        out["largest"].copy_(returns.abs().amax())

    return run


def normals(step: Apply, gpu: Gpu) -> Callable[[], None]:
    values = step.outputs["values"]
    kernel = Launch(gpu, UNIT, "stream_uniforms", len(values), **step.inputs, out=values)

    def run() -> None:
        kernel()
        values.copy_(normal_quantile(values))
        step.outputs["next_key"].copy_(advanced(step.inputs["key"]))

    return run


def _store_moments(values: Tensor, outputs: Tensors) -> None:
    variance, mean = torch.var_mean(values, correction=0)
    outputs["variance"].copy_(variance)
    outputs["mean"].copy_(mean)


KERNELS = {kernel.__name__: kernel for kernel in (gae, discounted_moments, normals)}


class GpuDraws:
    def __init__(self, gpu: Gpu) -> None:
        self._launch = partial(Launch, gpu, UNIT)

    def shuffle(self, out: Tensor, seed: int, stream: int, run: int) -> Fill:
        return self._fill("shuffle", out, seed=seed, stream=stream, run=run)

    def uniforms(self, out: Tensor, seed: int, stream: int) -> Fill:
        return self._fill("draw_uniforms", out, seed=seed, stream=stream)

    def action_uniforms(self, out: Tensor, seed: int, stream: int) -> Fill:
        _, envs, parts = out.shape
        return self._fill("action_uniforms", out, seed=seed, stream=stream, envs=envs, parts=parts)

    def _fill(self, name: str, out: Tensor, **numbers: int) -> Fill:
        return lambda step: self._launch(name, out.numel(), **numbers, step=step, out=out)()
