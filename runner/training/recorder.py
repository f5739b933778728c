"""Turns the meters of all ranks into the records of metrics.jsonl, and detects divergence."""

import math
from dataclasses import dataclass, field

from runner.envs.totals import means
from runner.errors import DivergenceError
from runner.training.build_parts import Parts


@dataclass
class Progress:
    """Each checkpoint stores these counters."""

    updates: int = 0
    steps: int = 0
    calibration_steps: int = 0
    seconds: float = 0.0  # from the first env step to the end of the latest update
    checkpoints: int = 0
    checkpoint_seconds: float = 0.0
    returns: dict[str, float] = field(default_factory=dict)  # the latest record's, for `stop`
    # Where the current log interval began, and each metric's [sum, count] over gradient steps.
    recorded_steps: int = 0
    recorded_seconds: float = 0.0
    sums: dict[str, list[float]] = field(default_factory=dict)
    episodes: int = 0  # that have ended, up to the latest record


class Recorder:
    """Every rank must make the same calls."""

    def __init__(self, parts: Parts, progress: Progress) -> None:
        self.parts, self.progress = parts, progress
        self.meters, self.group = parts.backend.meters, parts.backend.group

    def losses(self) -> dict[str, float]:
        """Returns the log interval's losses and diagnostics, and starts a new interval."""
        self._read_meters()
        sums, self.progress.sums = self.progress.sums, {}
        values = {name: total / count for name, (total, count) in sums.items()}
        values |= self.parts.algo.diagnostics()
        self._raise_on_any_rank(self.meters.fault() or _first_not_finite(values))
        ranks = self.group.ranks.count
        return {name: total / ranks for name, total in self.sum_over_ranks(values).items()}

    def speed(self) -> dict[str, float]:
        progress = self.progress
        steps, seconds = progress.steps, progress.seconds
        rate = (steps - progress.recorded_steps) / (seconds - progress.recorded_seconds)
        progress.recorded_steps, progress.recorded_seconds = steps, seconds
        return {"step": steps, "seconds": seconds, "steps_per_second": rate}

    def episodes(self) -> dict[str, float]:
        totals = self.sum_over_ranks(self.meters.take_episodes())
        count = int(totals.get("episodes", 0))
        self.progress.episodes += count
        finite = {name: mean for name, mean in means(totals).items() if math.isfinite(mean)}
        return {"episodes": count} | {f"episode_{name}": mean for name, mean in finite.items()}

    def step_seconds(self, prefix: str = "") -> dict[str, float]:
        seconds = self.meters.seconds
        seconds = seconds | {"other": max(0.0, self.progress.seconds - sum(seconds.values()))}
        return {prefix + name: value for name, value in seconds.items()}

    def prepare_checkpoint(self) -> None:
        """Moves the meters' sums into `Progress`, and raises if training has diverged."""
        self._read_meters()
        self._raise_on_any_rank(self.divergence())

    def divergence(self) -> str | None:
        """Names what is not finite on this rank. The other ranks need not call it."""
        sums = {name: total for name, (total, _) in self.progress.sums.items()}
        policy = self.parts.policy
        scaling = policy.scaling.offset * policy.scaling.scale
        weights = [*policy.named_parameters(), ("the scaling", scaling)]
        bad = (f"{name} is not finite" for name, w in weights if not w.isfinite().all())
        return self.meters.fault() or _first_not_finite(sums) or next(bad, None)

    def divergence_error(self, problem: str) -> DivergenceError:
        return DivergenceError(
            f"training diverged by step {self.progress.steps:,}: {problem}. "
            "Try a lower algo.learning_rate, or scale the observations or rewards."
        )

    def _read_meters(self) -> None:
        self.meters.check_envs()
        # Means are weighted by gradient steps, because updates differ in how many they take.
        for name, (added, steps) in self.meters.take_sums().items():
            total, count = self.progress.sums.get(name, (0.0, 0))
            self.progress.sums[name] = [total + added, count + steps]

    def _raise_on_any_rank(self, own_problem: str | None) -> None:
        problems = self.group.gather(own_problem)
        for rank, problem in enumerate(problems):
            if problem:
                where = "" if all(problems) else f"on rank {rank}, "
                raise self.divergence_error(where + problem)

    def sum_over_ranks(self, values: dict[str, float]) -> dict[str, float]:
        gathered = self.group.gather(values)
        names = dict.fromkeys(name for other in gathered for name in other)
        return {name: sum(other.get(name, 0) for other in gathered) for name in names}


def _first_not_finite(values: dict[str, float]) -> str | None:
    return next((f"{name} is {v}" for name, v in values.items() if not math.isfinite(v)), None)
