"""How off-policy networks choose actions."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from runner.envs.actions import Actions
from runner.policies.distributions import normal_quantile

LOG_DEVIATIONS = (-20.0, 2.0)  # of a squashed Gaussian


class ActionValues:
    """Each part of an action has its own values (Tavakoli et al., 2018), and its own choice."""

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
        """Each part's, `[sample, choice]`."""
        if len(self.support) == 1:
            return [part[..., 0] for part in self.logits]
        return [(part.softmax(2) * self.support).sum(2) for part in self.logits]

    def likeliest(self) -> Tensor:
        """The first of the legal choices that have the highest value."""
        best = []
        for i, values in enumerate(self.values()):
            values = values.nan_to_num(0)
            legal = values.where(self._masks[i], -math.inf) if self._masks else values
            best.append(legal.argmax(1).clamp(0, values.shape[1] - 1))
        return torch.stack(best, 1)

    def sample(self, uniforms: Tensor) -> Tensor:
        """Epsilon-greedy: a uniform below `exploration` picks evenly from the legal choices."""
        drawn = []
        for i, (part, u) in enumerate(zip(self.logits, uniforms.T, strict=True)):
            legal = self._masks[i].float() if self._masks else torch.ones_like(part[..., 0])
            upto = legal.cumsum(1)
            place = torch.minimum(u / self._exploration * upto[:, -1], upto[:, -1] - 1)
            drawn.append((upto <= place[:, None]).sum(1).clamp(0, part.shape[1] - 1))
        return torch.stack(drawn, 1).where(uniforms < self._exploration, self.likeliest())

    def taken(self, actions: Tensor) -> Tensor:
        """The logits of `[sample, part]`, as `[sample, part, atom]`."""
        places = actions[..., None, None].expand(-1, -1, 1, len(self.support))
        return torch.cat([part.gather(1, places[:, i]) for i, part in enumerate(self.logits)], 1)


class Squashed:
    """A Gaussian through tanh (Haarnoja et al., 2018), in units where the bounds are -1 and 1."""

    def __init__(self, outputs: Tensor) -> None:
        log_deviations, self._means = outputs.chunk(2, 1)
        self._log_deviations = log_deviations.clamp(*LOG_DEVIATIONS)

    def likeliest(self) -> Tensor:
        return self._means.tanh()

    def sample(self, uniforms: Tensor) -> Tensor:
        return self.at(normal_quantile(uniforms))[0]

    def at(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions for standard normals `[sample, part]`, and their log-probabilities."""
        drawn = self._means + noise * self._log_deviations.exp()
        log_slope = 2 * (math.log(2) - drawn - softplus(-2 * drawn))  # log(1 - tanh^2), safely
        log_densities = -noise.square() / 2 - self._log_deviations - math.log(2 * math.pi) / 2
        return drawn.tanh(), (log_densities - log_slope).sum(1)
