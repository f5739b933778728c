"""Tests whether a device works. Some report that they are available, and fail on first use."""

import warnings
from contextlib import nullcontext

import torch
from torch.nn.functional import linear

from runner.errors import first_line

_TOLERANCE = 0.02  # relative to the step: far above bf16's rounding, and far below any real fault


def _one_step(device: torch.device, bf16: bool = False) -> torch.Tensor:
    """Returns the weight change from one Adam-like step. It leaves torch's random state alone."""
    generator = torch.Generator().manual_seed(0)
    shapes = ((32, 8), (16, 8), (16, 16), (4, 16))
    hidden, *start = (torch.randn(s, generator=generator, device="cpu") / 3 for s in shapes)
    weights = [weight.to(device, copy=True).requires_grad_() for weight in start]
    with torch.enable_grad():
        with torch.autocast(device.type, torch.bfloat16) if bf16 else nullcontext():
            hidden = linear(linear(hidden.to(device), weights[0]).tanh(), weights[1]).relu()
            outputs = linear(hidden, weights[2])
        if bf16 and outputs.dtype != torch.bfloat16:
            raise RuntimeError("torch.amp does not give bf16 there")
        gradients = torch.autograd.grad(outputs.float().log_softmax(-1).square().mean(), weights)
    with torch.no_grad():
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.addcdiv_(gradient, gradient.square().add(1).sqrt(), value=-1)
        changes = (new.cpu() - old for new, old in zip(weights, start, strict=True))
        return torch.cat([change.flatten() for change in changes])


def probe(device: torch.device, bf16: bool = False) -> str | None:
    """Returns why the device does not work, or None if it works."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The returned reason says the same.
            step = _one_step(device, bf16)
    except Exception as error:  # a driver can raise anything
        return first_line(error)
    expected = _one_step(torch.device("cpu"))
    if not (step - expected).norm() < _TOLERANCE * expected.norm():
        return "its results differ from the CPU's"
    return None


def probe_copies(first: torch.device, second: torch.device) -> str | None:
    """Returns why a copy between two GPUs fails. Broken peer-to-peer access gives zeros."""
    sent = torch.arange(1, 2**16, dtype=torch.float32, device="cpu")
    for source, target in ((first, second), (second, first)):
        try:
            # A target that has not been written might still hold the other direction's values.
            arrived = torch.zeros_like(sent, device=target).copy_(sent.to(source)).cpu()
        except RuntimeError as error:
            return f"a copy from {source} to {target} fails ({first_line(error)})"
        if not torch.equal(arrived, sent):
            return f"a copy from {source} to {target} arrives with other values"
    return None
