"""Whether a device really works. Some say that they are available and fail on first use."""

import torch


def _train_one_step(device: torch.device) -> torch.Tensor:
    """Two layers, backward and an Adam-like step, with no use of torch's random state."""
    generator = torch.Generator().manual_seed(0)
    inputs, first, second = (
        torch.randn(shape, generator=generator).to(device) for shape in ((16, 8), (8, 8), (4, 8))
    )
    weights = [first.requires_grad_(), second.requires_grad_()]
    with torch.enable_grad():
        hidden = torch.nn.functional.linear(inputs, first).relu()
        loss = torch.nn.functional.linear(hidden, second).log_softmax(-1).square().mean()
        gradients = torch.autograd.grad(loss, weights)
    with torch.no_grad():
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.addcdiv_(gradient, gradient.square().add(1).sqrt(), value=-1)
        return torch.cat([weight.flatten() for weight in weights]).cpu()


def probe(device: torch.device) -> str | None:
    """Why the device does not work, or None where it does."""
    try:
        result = _train_one_step(device)
    except Exception as error:  # a driver can raise anything
        return f"{type(error).__name__}: {str(error).strip().splitlines()[0] if str(error) else ''}"
    # Loose enough for TF32, which the caller may have switched on.
    if not torch.allclose(result, _train_one_step(torch.device("cpu")), atol=0.05):
        return "its results differ from the CPU's"
    return None
