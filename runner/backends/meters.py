"""Diagnostics and seconds. Diagnostics add up on their device and are read once a log interval."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import ParamSpec, TypeVar

import torch

from runner.errors import EnvError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class DeferredEnvError(EnvError):
    """Found some updates after it arose, so it may have spoilt the gradients since."""


class Totals:
    """Running sums of named scalars, and how many went into them."""

    def __init__(self, names: Sequence[str], device: torch.device) -> None:
        self.names = names
        self.sums = torch.zeros(len(names), device=device)
        self.count = 0


class Meters:
    def __init__(self, nvtx: bool = False) -> None:
        self._nvtx = nvtx
        self.seconds: dict[str, float] = {}  # by step, since the start
        self.episodes: Counter[str] = Counter()  # as `Envs.take_totals` gives them
        self.guards: list[Callable[[], str | None]] = []
        # Of envs that a GPU steps, which are asked only here: their faults, and their episodes.
        self.env_guards: list[Callable[[], str | None]] = []
        self.tallies: list[Callable[[], dict[str, float]]] = []
        self._totals: list[Totals] = []

    def totals(self, names: Sequence[str], device: torch.device) -> Totals:
        self._totals.append(Totals(names, device))
        return self._totals[-1]

    def fault(self) -> str | None:
        """What has stopped an optimiser, if anything has. It waits for the device."""
        return next(filter(None, (guard() for guard in self.guards)), None)

    def require_sound_envs(self) -> None:
        for fault in filter(None, (guard() for guard in self.env_guards)):
            raise DeferredEnvError(f"{fault}.")

    def forget_envs(self) -> None:
        self.env_guards.clear()
        self.tallies.clear()

    def counts(self) -> dict[Totals, int]:
        return {totals: totals.count for totals in self._totals}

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
        for tally in self.tallies:
            self.episodes.update(tally())
        totals, self.episodes = self.episodes, Counter()
        return dict(totals)

    def timed(self, name: str, step: Callable[Arguments, None]) -> Callable[Arguments, None]:
        seconds, now, ranged = self.seconds, time.perf_counter, self.ranged(name, step)
        seconds.setdefault(name, 0.0)

        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
            start = now()
            ranged(*args, **kwargs)
            seconds[name] += now() - start

        return run

    def ranged(self, name: str, step: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """The step as a range for torch's profiler, while that is on, and for NVTX on CUDA."""

        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            if not (self._nvtx or torch.autograd.profiler._is_profiler_enabled):
                return step(*args, **kwargs)
            nvtx = torch.cuda.nvtx.range(name) if self._nvtx else nullcontext()
            with nvtx, torch.profiler.record_function(f"runner.{name}"):
                return step(*args, **kwargs)

        return run
