"""Accumulates metrics on their device, and times the steps. Both are read once a log interval."""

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
    """An env error that is found some updates late, so recent gradients may be wrong."""


class Totals:
    def __init__(self, names: Sequence[str], device: torch.device) -> None:
        self.names = names
        self.sums = torch.zeros(len(names), device=device)
        self.count = 0


class Meters:
    def __init__(self, nvtx: bool = False) -> None:
        self._nvtx = nvtx
        self.seconds: dict[str, float] = {}  # by step, since the start
        self.episodes: Counter[str] = Counter()  # from `Envs.take_totals`
        self.guards: list[Callable[[], str | None]] = []  # each describes an optimiser's fault
        # Envs on a GPU report their faults and their episode totals only through these two.
        self.env_guards: list[Callable[[], str | None]] = []
        self.episode_sources: list[Callable[[], dict[str, float]]] = []
        self._totals: list[Totals] = []

    def totals(self, names: Sequence[str], device: torch.device) -> Totals:
        self._totals.append(Totals(names, device))
        return self._totals[-1]

    def fault(self) -> str | None:
        """Returns why an optimiser has stopped, if one has. This waits for the device."""
        return next(filter(None, (guard() for guard in self.guards)), None)

    def check_envs(self) -> None:
        for fault in filter(None, (guard() for guard in self.env_guards)):
            raise DeferredEnvError(f"{fault}.")

    def forget_envs(self) -> None:
        self.env_guards.clear()
        self.episode_sources.clear()

    def counts(self) -> dict[Totals, int]:
        return {totals: totals.count for totals in self._totals}

    def take_sums(self) -> dict[str, tuple[float, int]]:
        """Returns each metric's sum and count since the last call."""
        sums, counts = dict[str, float](), Counter[str]()
        for totals in self._totals:
            if totals.count:
                for name, total in zip(totals.names, totals.sums.tolist(), strict=True):
                    sums[name] = sums.get(name, 0) + total  # a loss may log it in several branches
                    counts[name] += totals.count
                totals.sums.zero_()
                totals.count = 0
        return {name: (total, counts[name]) for name, total in sums.items()}

    def take_means(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.take_sums().items()}

    def take_episodes(self) -> dict[str, float]:
        """Returns the episode totals since the last call."""
        for source in self.episode_sources:
            self.episodes.update(source())
        totals, self.episodes = self.episodes, Counter()
        return dict(totals)

    def timed(self, name: str, step: Callable[Arguments, None]) -> Callable[Arguments, None]:
        seconds, now, profiled = self.seconds, time.perf_counter, self.profiled(name, step)
        seconds.setdefault(name, 0.0)

        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
            start = now()
            profiled(*args, **kwargs)
            seconds[name] += now() - start

        return run

    def profiled(self, name: str, step: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """Wraps the step in a range for torch's profiler while that is on, and for NVTX."""

        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            if not (self._nvtx or torch.autograd.profiler._is_profiler_enabled):
                return step(*args, **kwargs)
            nvtx = torch.cuda.nvtx.range(name) if self._nvtx else nullcontext()
            with nvtx, torch.profiler.record_function(f"runner.{name}"):
                return step(*args, **kwargs)

        return run
