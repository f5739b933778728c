"""Linear layers with widths that tensor cores take whole."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import linear, pad
from torch.overrides import TorchFunctionMode

_MULTIPLE = 8  # values in the 16 bytes that cuBLAS's quickest bf16 kernels read at once
LEAST_ROWS = 4096  # with fewer, the copies' launches take longer than the product


def _padded_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs, inputs = weight.shape[0], weight.shape[-1]
    below, beside = -outputs % _MULTIPLE, -inputs % _MULTIPLE
    if not (below or beside) or weight.dim() != 2 or input.numel() < LEAST_ROWS * inputs:
        return linear(input, weight, bias)
    return linear(
        pad(input, (0, beside)) if beside else input,
        pad(weight, (0, beside, 0, below)),
        None if bias is None else pad(bias, (0, below)),
    )[..., :outputs].contiguous()


class Padded(TorchFunctionMode):
    """The padding is zeros, and lasts for one product: parameters keep their shapes."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return (_padded_linear if func is linear else func)(*args, **(kwargs or {}))
