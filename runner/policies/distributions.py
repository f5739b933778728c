"""What a network's outputs say about actions.

Actions and uniforms are `[sample, part]`; log-probabilities and entropies are `[sample]`, summed
over the parts, which are independent.
"""

import math
from collections.abc import Mapping
from typing import Protocol

import torch
from torch import Tensor

from runner.envs.actions import Actions

_ILLEGAL = -1e9  # a logit; minus infinity would make the entropy NaN


class Choice(Protocol):
    def sample(self, uniforms: Tensor) -> Tensor:
        """Inverts the distribution function at `uniforms`, which are in [0, 1)."""

    def likeliest(self) -> Tensor: ...


class Distribution(Choice, Protocol):
    outputs: Tensor  # the network's, `[sample, output]`
    extras: Mapping[str, Tensor]  # the network's extra outputs, each `[sample, ...]`

    def log_prob(self, actions: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...


def distribution(space: Actions, outputs: Tensor, masks: Tensor | None = None) -> Distribution:
    """`masks` is `[sample, choice]`, true where a choice is legal."""
    if not space.choices:
        return Gaussian(outputs)
    return Categorical(outputs, space.choices, masks if space.masked else None)


class Categorical:
    """Arrays are turned to `[choice, sample]`: torch is much slower along a short last axis."""

    def __init__(self, outputs: Tensor, choices: tuple[int, ...], masks: Tensor | None) -> None:
        self.outputs = outputs
        self.extras: Mapping[str, Tensor] = {}
        logits = outputs if masks is None else outputs.where(masks, _ILLEGAL)
        self._logits = torch.split(logits.T.contiguous(), list(choices))
        self._log_probs = [part.log_softmax(0) for part in self._logits]
        self._masks = None if masks is None else torch.split(masks.T, list(choices))

    def sample(self, uniforms: Tensor) -> Tensor:
        parts = zip(self._log_probs, uniforms.T, strict=True)
        return self._legal([(part[:-1].exp().cumsum(0) < u).sum(0) for part, u in parts])

    def likeliest(self) -> Tensor:
        return self._legal([part.argmax(0) for part in self._logits])

    def _legal(self, parts: list[Tensor]) -> Tensor:
        """Rounding can land on a masked choice, and some devices' kernels have left the range."""
        for i, chosen in enumerate(parts):
            last = len(self._logits[i]) - 1
            if self._masks is not None:  # the nearest legal choice below, or else the first
                legal, numbers = (
                    self._masks[i],
                    torch.arange(last + 1, device=chosen.device)[:, None],
                )
                first = numbers.where(legal, last).amin(0)
                chosen = numbers.where(legal & (numbers <= chosen), first).amax(0)
            parts[i] = chosen.clamp_(0, last)
        return torch.stack(parts, 1)

    def log_prob(self, actions: Tensor) -> Tensor:
        parts = zip(self._log_probs, actions.T, strict=True)
        first, *rest = (part.gather(0, chosen[None])[0] for part, chosen in parts)
        return sum(rest, first)

    def entropy(self) -> Tensor:
        first, *rest = (torch.sum(part.exp() * part, 0) for part in self._log_probs)
        return -sum(rest, first)


def normal_quantile(uniforms: Tensor) -> Tensor:
    """At the middle of a uniform's step, so that 0 does not give an infinity."""
    return math.sqrt(2) * torch.erfinv(2 * uniforms - 1 + 2**-24)


class Gaussian:
    """In units where the env's bounds are -1 and 1. The env gets an action cut to those."""

    def __init__(self, outputs: Tensor) -> None:
        self.outputs = outputs
        self.extras: Mapping[str, Tensor] = {}
        self._log_deviations, self._means = outputs.chunk(2, 1)

    def sample(self, uniforms: Tensor) -> Tensor:
        return self._means + normal_quantile(uniforms) * self._log_deviations.exp()

    def likeliest(self) -> Tensor:
        return self._means

    def log_prob(self, actions: Tensor) -> Tensor:
        z = (actions - self._means) * torch.exp(-self._log_deviations)
        return -torch.sum(z.square() / 2 + self._log_deviations + math.log(2 * math.pi) / 2, 1)

    def entropy(self) -> Tensor:
        return torch.sum(self._log_deviations + math.log(2 * math.pi * math.e) / 2, 1)
