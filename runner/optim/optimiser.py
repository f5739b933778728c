"""Gradient clipping, Adam and Muon on flat buffers. The kernel is native/kernels/optimiser.cpp.

torch.optim is not used, for two reasons. Creating one of its optimisers imports the compiler, which
takes longer than a short run. Its Muon computes in bf16, which most CPUs only emulate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from runner.optim.flat import Flat
from runner.ranges import Decay, NonNegative, Positive


@dataclass(frozen=True)
class OptimiserConfig:
    name: Literal["adam", "muon"]
    beta1: Decay
    beta2: Decay
    epsilon: Positive
    max_gradient_norm: Positive | None
    muon_momentum: Decay
    muon_rate: NonNegative


def orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1 (Jordan et al., 2024)."""
    wide = matrix.shape[0] < matrix.shape[1]
    x: Tensor = (matrix.T if wide else matrix) / (torch.linalg.vector_norm(matrix) + 1e-7)
    for _ in range(5):
        gram = x.T @ x
        x = torch.addmm(x, x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), beta=3.4445)
    return x.T if wide else x


class Optimiser:
    """Applies Muon to the `hidden` matrices if the config asks for it, and Adam to the rest."""

    def __init__(
        self,
        config: OptimiserConfig,
        module: nn.Module,
        hidden: Sequence[Tensor],
        norm_name: str = "gradient_norm",
    ) -> None:
        self.norm_name = norm_name  # the name of the gradient norm in the metrics
        self.config = config
        self.flat = flat = Flat(module)
        self.matrices = sorted(hidden, key=flat.offset) if config.name == "muon" else []
        self.max_gradient_norm = config.max_gradient_norm or math.inf
        self.learning_rate = flat.parameters.new_zeros(())
        self.steps = flat.parameters.new_zeros((), dtype=torch.int64)
        self.fault = torch.full_like(self.steps, -1)  # index of the first non-finite gradient
        self.first = torch.zeros_like(flat.parameters)  # Adam's first moment; Muon's velocity
        self.second = torch.zeros_like(flat.parameters)

        buffers = (flat.parameters, flat.gradients, self.first, self.second)
        self._muon = [[flat.view(b, matrix) for b in buffers[:3]] for matrix in self.matrices]
        starts = [0, *(flat.offset(matrix) + matrix.numel() for matrix in self.matrices)]
        ends = [*map(flat.offset, self.matrices), len(flat.parameters)]
        self._adam = [[b[i:j] for b in buffers] for i, j in zip(starts, ends, strict=True) if i < j]

    def state(self) -> dict[str, Tensor]:
        return {"first": self.first, "second": self.second, "steps": self.steps}

    def describe_fault(self) -> str | None:
        """Names the parameter whose gradient was not finite. This waits for the device."""
        index = int(self.fault)
        return None if index < 0 else f"the gradient of {self.flat.name_at(index)} is not finite"

    def muon_flops(self) -> int:
        """Returns the FLOPs of `orthogonalise` in one step: five rounds of three products."""
        shapes = (sorted(matrix.shape) for matrix in self.matrices)
        return sum(5 * 2 * short**2 * (2 * long + short) for short, long in shapes)

    def step(self) -> Tensor:
        """Updates the weights, and returns the gradient norm before clipping.

        Once a gradient has not been finite, no further step changes the weights.
        """
        config, gradients = self.config, self.flat.gradients
        norm: Tensor = torch.linalg.vector_norm(gradients)
        keep = norm.isfinite() | (self.fault >= 0)
        self.fault.copy_(self.fault.where(keep, gradients.abs().argmax()))
        halted = self.fault >= 0
        clip_factor = (self.max_gradient_norm / (norm + 1e-6)).clamp_(max=1)
        gradients.mul_(clip_factor).masked_fill_(halted, 0)
        rate = self.learning_rate.masked_fill(halted, 0)

        self.steps.add_(1)
        step_size = rate / _one_minus_power(config.beta1, self.steps)
        second_correction = _one_minus_power(config.beta2, self.steps).rsqrt()
        for weights, gradient, first, second in self._adam:
            first.lerp_(gradient, 1 - config.beta1)
            second.lerp_(gradient.square(), 1 - config.beta2)
            denominator = second.sqrt().mul_(second_correction).add_(config.epsilon)
            weights.addcdiv_(first * step_size, denominator, value=-1)

        for weights, gradient, velocity in self._muon:
            velocity.mul_(config.muon_momentum).add_(gradient)
            direction = orthogonalise(gradient.add(velocity, alpha=config.muon_momentum))
            weights.addcmul_(direction, rate, value=-config.muon_rate)
        return norm


def _one_minus_power(beta: float, steps: Tensor) -> Tensor:
    """1 - beta^steps, without the cancellation that float32 would suffer near beta = 1."""
    return -torch.expm1(steps * (math.log(beta) if beta else -math.inf))
