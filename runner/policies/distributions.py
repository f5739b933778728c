"""Turns a network's outputs into actions: distributions, Q-values or TD3's deterministic actions.

An action has one or more independent parts. Actions and uniforms are `[sample, part]`.
Log-probabilities and entropies are `[sample]`, summed over the parts.
"""

import math
from collections.abc import Mapping
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from runner.envs.actions import Actions

_MASKED_LOGIT = -1e9  # -inf would make the entropy NaN
_LOG_STD_BOUNDS = (-20.0, 2.0)  # of a squashed Gaussian


class ActionSampler(Protocol):
    def sample(self, uniforms: Tensor) -> Tensor:
        """Samples by inverting the cumulative distribution at `uniforms`, which are in [0, 1)."""

    def likeliest(self) -> Tensor:
        """Returns the mode, which is the greedy action."""


class Distribution(ActionSampler, Protocol):
    outputs: Tensor  # the network's, `[sample, output]`
    extras: Mapping[str, Tensor]  # the network's extra outputs, each `[sample, ...]`

    def log_prob(self, actions: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...


def distribution(space: Actions, outputs: Tensor, masks: Tensor | None = None) -> Distribution:
    """`masks` is `[sample, choice]`, true where a choice is legal."""
    if not space.choices:
        return Gaussian(outputs)
    if space.continuous_parts:
        return Mixed(space, outputs, masks)
    return Categorical(outputs, space.choices, masks if space.masked else None, space.ordered)


def _running_sums(outputs: Tensor) -> Tensor:
    """The first output is left out: it would shift all logits, and Adam would follow its noise."""
    return pad(outputs[:, 1:].cumsum(1), (1, 0)) if outputs.shape[1] > 1 else outputs


class Categorical:
    """Logits are transposed to `[choice, sample]`: torch is slow on a short last axis.

    The logits of an `ordered` part are the running sums of its outputs, so each output says
    whether more is better. What is learnt about one amount then carries over to its neighbours.
    """

    def __init__(
        self,
        outputs: Tensor,
        choices: tuple[int, ...],
        masks: Tensor | None,
        ordered: tuple[bool, ...] = (),
    ) -> None:
        self.outputs = logits = outputs
        self.extras: Mapping[str, Tensor] = {}
        if any(ordered):
            parts = zip(torch.split(outputs, list(choices), 1), ordered, strict=True)
            logits = torch.cat([_running_sums(x) if summed else x for x, summed in parts], 1)
        logits = logits if masks is None else logits.where(masks, _MASKED_LOGIT)
        self._logits = torch.split(logits.T.contiguous(), list(choices))
        self._log_probs = [part.log_softmax(0) for part in self._logits]
        self._masks = None if masks is None else torch.split(masks.T, list(choices))

    def sample(self, uniforms: Tensor) -> Tensor:
        parts = zip(self._log_probs, uniforms.T, strict=True)
        # A part with one choice keeps it, because the engine takes no empty tensor.
        return self._legal([(p[: len(p) - 1 or 1].exp().cumsum(0) < u).sum(0) for p, u in parts])

    def likeliest(self) -> Tensor:
        return self._legal([part.argmax(0) for part in self._logits])

    def _legal(self, parts: list[Tensor]) -> Tensor:
        """Makes each index a legal action, despite rounding or a faulty device kernel."""
        for i, chosen in enumerate(parts):
            last = len(self._logits[i]) - 1
            if self._masks is not None:  # the nearest legal choice below, or else the first
                legal = self._masks[i]
                numbers = torch.arange(last + 1, device=chosen.device)[:, None]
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
    """The inverse normal CDF. The uniforms move by half a step, so that 0 gives no infinity."""
    return math.sqrt(2) * torch.erfinv(2 * uniforms - 1 + 2**-24)


class Gaussian:
    """A diagonal Gaussian. The env's action bounds map to -1 and 1."""

    def __init__(self, outputs: Tensor) -> None:
        self.outputs = outputs
        self.extras: Mapping[str, Tensor] = {}
        self._log_stds, self._means = outputs.chunk(2, 1)

    def sample(self, uniforms: Tensor) -> Tensor:
        return self._means + normal_quantile(uniforms) * self._log_stds.exp()

    def likeliest(self) -> Tensor:
        return self._means

    def log_prob(self, actions: Tensor) -> Tensor:
        z = (actions - self._means) * torch.exp(-self._log_stds)
        return -torch.sum(z.square() / 2 + self._log_stds + math.log(2 * math.pi) / 2, 1)

    def entropy(self) -> Tensor:
        return torch.sum(self._log_stds + math.log(2 * math.pi * math.e) / 2, 1)


class Mixed:
    """Independent discrete and continuous parts, in a float32 row with the discrete parts first.

    The outputs are the Gaussian's and then the logits.
    """

    def __init__(self, space: Actions, outputs: Tensor, masks: Tensor | None) -> None:
        self.outputs = outputs
        self.extras: Mapping[str, Tensor] = {}
        first_logit, masks = 2 * space.continuous_parts, masks if space.masked else None
        self.continuous = Gaussian(outputs[:, :first_logit])
        self.discrete = Categorical(outputs[:, first_logit:], space.choices, masks, space.ordered)
        self._choices = space.choices

    def sample(self, uniforms: Tensor) -> Tensor:
        count = len(self._choices)
        chosen = self.discrete.sample(uniforms[:, :count])
        return torch.cat([chosen.float(), self.continuous.sample(uniforms[:, count:])], 1)

    def likeliest(self) -> Tensor:
        return torch.cat([self.discrete.likeliest().float(), self.continuous.likeliest()], 1)

    def log_prob(self, actions: Tensor) -> Tensor:
        # The engine checks its recording on random floats, which the clamp makes valid indices.
        chosen = [actions[:, i].clamp(0, n - 1) for i, n in enumerate(self._choices)]
        discrete = self.discrete.log_prob(torch.stack(chosen, 1).long())
        return discrete + self.continuous.log_prob(actions[:, len(chosen) :])

    def entropy(self) -> Tensor:
        return self.discrete.entropy() + self.continuous.entropy()


class ActionValues:
    """Q-values, or C51's distributions. Each part has its own (Tavakoli et al., 2018)."""

    def __init__(
        self,
        space: Actions,
        outputs: Tensor,
        masks: Tensor | None = None,
        exploration: Tensor | float = 0,
    ) -> None:
        readout, choices = space.readout, list(space.choices)
        rows = outputs.reshape(outputs.shape[0], -1, readout.atoms)
        parts = torch.split(rows[:, : sum(choices)], choices, 1)
        if readout.duelling:
            parts = tuple(part - part.mean(1, keepdim=True) + rows[:, -1:] for part in parts)
        self.logits = parts  # each [sample, choice, atom]
        step = (readout.high - readout.low) / max(1, readout.atoms - 1)
        self.support = readout.low + step * torch.arange(readout.atoms, device=outputs.device)
        self._masks = torch.split(masks, choices, 1) if space.masked and masks is not None else None
        self._exploration = exploration

    def values(self) -> list[Tensor]:
        """Returns `[sample, choice]` for each part."""
        if len(self.support) == 1:
            return [part[..., 0] for part in self.logits]
        return [(part.softmax(2) * self.support).sum(2) for part in self.logits]

    def likeliest(self) -> Tensor:
        """Returns the first legal action with the highest Q-value."""
        best = []
        for i, values in enumerate(self.values()):
            values = values.nan_to_num(0)
            legal = values.where(self._masks[i], -math.inf) if self._masks else values
            best.append(legal.argmax(1).clamp(0, values.shape[1] - 1))
        return torch.stack(best, 1)

    def highest(self) -> Tensor:
        """Returns the Q-value of the greedy action, `[sample]`, as a mean over its parts."""
        parts = zip(self.values(), torch.split(self.likeliest(), 1, 1), strict=True)
        return torch.cat([values.gather(1, best) for values, best in parts], 1).mean(1)

    def sample(self, uniforms: Tensor) -> Tensor:
        """Epsilon-greedy: a uniform below `exploration` picks a random legal action."""
        drawn = []
        for i, (part, u) in enumerate(zip(self.logits, uniforms.T, strict=True)):
            legal = self._masks[i].float() if self._masks else torch.ones_like(part[..., 0])
            cumulative = legal.cumsum(1)
            place = torch.minimum(u / self._exploration * cumulative[:, -1], cumulative[:, -1] - 1)
            drawn.append((cumulative <= place[:, None]).sum(1).clamp(0, part.shape[1] - 1))
        return torch.stack(drawn, 1).where(uniforms < self._exploration, self.likeliest())

    def taken(self, actions: Tensor) -> Tensor:
        """Returns the outputs for `actions`, as `[sample, part, atom]`."""
        index = actions[..., None, None].expand(-1, -1, 1, len(self.support))
        return torch.cat([part.gather(1, index[:, i]) for i, part in enumerate(self.logits)], 1)


class Squashed:
    """A tanh-squashed Gaussian (Haarnoja et al., 2018). The action bounds map to -1 and 1."""

    def __init__(self, outputs: Tensor) -> None:
        log_stds, self._means = outputs.chunk(2, 1)
        self._log_stds = log_stds.clamp(*_LOG_STD_BOUNDS)

    def likeliest(self) -> Tensor:
        return self._means.tanh()

    def sample(self, uniforms: Tensor) -> Tensor:
        return self.at(normal_quantile(uniforms))[0]

    def at(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the actions for standard normals `[sample, part]`, and their log-probs."""
        pre_tanh = self._means + noise * self._log_stds.exp()
        log_jacobian = 2 * (math.log(2) - pre_tanh - softplus(-2 * pre_tanh))  # log(1 - tanh^2)
        log_densities = -noise.square() / 2 - self._log_stds - math.log(2 * math.pi) / 2
        return pre_tanh.tanh(), (log_densities - log_jacobian).sum(1)


class Deterministic:
    """TD3's policy, whose action is the tanh of its outputs. The action bounds map to -1 and 1."""

    def __init__(self, outputs: Tensor, noise_std: Tensor, exploration: Tensor) -> None:
        self._outputs, self._noise_std, self._exploration = outputs, noise_std, exploration

    def likeliest(self) -> Tensor:
        return self._outputs.tanh()

    def sample(self, uniforms: Tensor) -> Tensor:
        """Adds Gaussian noise. While `exploration` is 1, the actions are uniform instead."""
        noisy = self.likeliest() + self._noise_std * normal_quantile(uniforms)
        return torch.lerp(noisy.clamp(-1, 1), 2 * uniforms - 1, self._exploration)
