"""Pads linear layers to widths that tensor cores can use."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import linear, pad
from torch.overrides import TorchFunctionMode

_MULTIPLE = 8  # cuBLAS's fastest bf16 kernels read 16 bytes at once
MIN_ROWS = 4096  # with fewer rows, the padding takes longer than the product


def _padded_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs, inputs = weight.shape[0], weight.shape[-1]
    pad_out, pad_in = -outputs % _MULTIPLE, -inputs % _MULTIPLE
    if not (pad_out or pad_in) or weight.dim() != 2 or input.numel() < MIN_ROWS * inputs:
        return linear(input, weight, bias)
    return linear(
        pad(input, (0, pad_in)) if pad_in else input,
        pad(weight, (0, pad_in, 0, pad_out)),
        None if bias is None else pad(bias, (0, pad_out)),
    )[..., :outputs].contiguous()


class Padded(TorchFunctionMode):
    """Pads with zeros for one product at a time, so parameters keep their shapes."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return (_padded_linear if func is linear else func)(*args, **(kwargs or {}))
