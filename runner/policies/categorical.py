"""A choice of one action out of several. The twin is native/kernels/simd/categorical.hpp.

Arrays are turned to `[action, sample]`: torch is several times slower along a short last axis.
"""

import torch
from torch import Tensor


class Categorical:
    def __init__(self, logits: Tensor) -> None:
        """logits: `[sample, action]`."""
        self._logits = logits.T.contiguous()
        self._log_probs = self._logits.log_softmax(0)

    def sample(self, uniforms: Tensor) -> Tensor:
        """Inverts the distribution function at `uniforms`, `[sample]` in [0, 1)."""
        return self._in_range((self._log_probs[:-1].exp().cumsum(0) < uniforms).sum(0))

    def likeliest(self) -> Tensor:
        return self._in_range(self._logits.argmax(0))

    def _in_range(self, actions: Tensor) -> Tensor:
        # Right arithmetic never leaves the range, but some devices' kernels have.
        return actions.clamp_(0, len(self._logits) - 1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._log_probs.gather(0, actions[None])[0]

    def entropy(self) -> Tensor:
        return -torch.sum(self._log_probs.exp() * self._log_probs, 0)
