"""Chooses PPO's and PQN's minibatches, as indices into a rollout flattened to `[time * env]`.

A segment is all the steps of one env. `Shuffled` and `Prioritised` are called with the epoch's
number in the run, the minibatch's number in the epoch, and the run's progress.
"""

import math

import torch
from torch import Tensor

from runner.backends.backend import Backend
from runner.backends.steps import Apply
from runner.devices.transfer import zeros
from runner.envs.batch import Envs


def minibatches_due(index: int, epochs: float, per_epoch: int) -> int:
    """Returns how many minibatches update number `index` trains on.

    The mean over updates is `epochs * per_epoch`: a fraction of a minibatch is carried over.
    """
    before = math.ceil(round(index * epochs * per_epoch, 6))
    return math.ceil(round((index + 1) * epochs * per_epoch, 6)) - before


class Shuffled:
    """Draws each sample once in an epoch, so the last minibatch may be shorter.

    In a large minibatch, a few neighbouring envs stay together. They are independent samples
    anyway, and reading adjacent memory is faster.
    """

    def __init__(
        self, backend: Backend, envs: Envs, horizon: int, size: int, segments: bool
    ) -> None:
        steps = horizon if segments else 1
        max_block = max(1, size // steps // 64)
        block = max(n for n in (1, 2, 4, 8, 16) if envs.count % n == 0 and n <= max_block)
        order = zeros([horizon * envs.count // steps], torch.int64, backend.device)
        self._shuffle = backend.draws().shuffle(order, envs.seed, envs.first_index, block)
        self._offsets = envs.count * torch.arange(horizon).to(backend.device) if segments else None
        self._minibatches = torch.split(order, backend.group.ranks.share(size // steps))
        self.per_epoch = len(self._minibatches)
        self.weights = torch.ones((), device=backend.device)

    def __call__(self, epoch: int, number: int, progress: float) -> Tensor:
        if number == 0:
            self._shuffle(epoch)
        indices = self._minibatches[number]
        return indices if self._offsets is None else (indices[:, None] + self._offsets).flatten()


def prioritise(
    advantages: Tensor, uniforms: Tensor, beta: Tensor, *, alpha: float
) -> dict[str, Tensor]:
    """Draws a segment of `[time, env]` for each uniform, with replacement (Schaul et al., 2016).

        P(env) ~ (sum over time of |A|)^alpha,    weight = (envs P(env))^-beta

    At beta 1, the weighted mean over many draws is the plain mean over all segments.
    """
    times, envs = advantages.shape
    priorities = (advantages.abs().sum(0) + 1e-6).pow(alpha)
    cumulative = priorities.cumsum(0)
    drawn = torch.searchsorted(cumulative, uniforms * cumulative[-1], right=True).clamp_(
        0, envs - 1
    )
    return {
        "rows": drawn[:, None] + envs * torch.arange(times, device=drawn.device),
        "weights": (priorities / priorities.mean()).pow(-beta).expand(times, envs),
    }


class Prioritised:
    """Draws segments by the size of their current advantages. Beta rises to 1 over the run."""

    def __init__(
        self, backend: Backend, envs: Envs, advantages: Tensor, size: int, alpha: float, beta: float
    ) -> None:
        self._first_beta = beta
        draws = backend.group.ranks.share(size // len(advantages))
        self.per_epoch = -(-envs.count // draws)
        self.weights = torch.ones_like(advantages)
        uniforms, self._beta = advantages.new_zeros(draws), advantages.new_zeros(())
        self._draw_uniforms = backend.draws().uniforms(uniforms, envs.seed, envs.first_index)
        self._rows = advantages.new_zeros((draws, len(advantages)), dtype=torch.int64)
        inputs = {"advantages": advantages, "uniforms": uniforms, "beta": self._beta}
        outputs = {"rows": self._rows, "weights": self.weights}
        self._draw = backend.apply(Apply(prioritise, inputs, outputs, {"alpha": alpha}))

    def __call__(self, epoch: int, number: int, progress: float) -> Tensor:
        self._draw_uniforms(epoch * self.per_epoch + number)
        self._beta.fill_(self._first_beta + (1 - self._first_beta) * progress)
        self._draw()
        return self._rows.view(-1)
