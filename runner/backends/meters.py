"""Diagnostics and seconds. Diagnostics add up on their device and are read once a log interval."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import ParamSpec

import torch

Arguments = ParamSpec("Arguments")


class Totals:
    """Running sums of named scalars, and how many went into them."""

    def __init__(self, names: Sequence[str], device: torch.device) -> None:
        self.names = names
        self.sums = torch.zeros(len(names), device=device)
        self.count = 0


class Meters:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}  # by step, since the start
        self.episodes: Counter[str] = Counter()  # as `Envs.take_totals` gives them
        self.guards: list[Callable[[], str | None]] = []
        self._totals: list[Totals] = []

    def totals(self, names: Sequence[str], device: torch.device) -> Totals:
        self._totals.append(Totals(names, device))
        return self._totals[-1]

    def fault(self) -> str | None:
        """What has stopped an optimiser, if anything has. It waits for the device."""
        return next(filter(None, (guard() for guard in self.guards)), None)

    def take_means(self) -> dict[str, float]:
        """Since the last call."""
        means = {}
        for totals in self._totals:
            if totals.count:
                for name, total in zip(totals.names, totals.sums.tolist(), strict=True):
                    means[name] = total / totals.count
                totals.sums.zero_()
                totals.count = 0
        return means

    def take_episodes(self) -> dict[str, float]:
        """Since the last call."""
        totals, self.episodes = self.episodes, Counter()
        return dict(totals)

    def timed(self, name: str, step: Callable[Arguments, None]) -> Callable[Arguments, None]:
        seconds, now = self.seconds, time.perf_counter
        seconds.setdefault(name, 0.0)

        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
            start = now()
            step(*args, **kwargs)
            seconds[name] += now() - start

        return run
