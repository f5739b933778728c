"""Reads the meters of all ranks: into a record, and to find out whether training has diverged."""

import math

from runner.errors import DivergenceError
from runner.training.build_parts import Parts
from runner.training.progress import Progress


class Recorder:
    """Every rank must make the same calls."""

    def __init__(self, parts: Parts, progress: Progress) -> None:
        self._parts, self._progress = parts, progress
        self._meters, self._group = parts.backend.meters, parts.backend.group

    def learning(self) -> dict[str, float]:
        """Ends the interval's diagnostics. It waits for the device."""
        self._read_means()
        sums, self._progress.sums = self._progress.sums, {}
        values = {name: total / count for name, (total, count) in sums.items()}
        values |= self._parts.algo.diagnostics()
        self._require(self._meters.fault() or _not_finite(values))
        ranks = self._group.ranks.count
        return {name: total / ranks for name, total in self._summed(values).items()}

    def speed(self) -> dict[str, float]:
        progress = self._progress
        steps, seconds = progress.steps, progress.seconds
        rate = (steps - progress.recorded_steps) / (seconds - progress.recorded_seconds)
        progress.recorded_steps, progress.recorded_seconds = steps, seconds
        return {"step": steps, "seconds": seconds, "steps_per_second": rate}

    def episodes(self) -> dict[str, float]:
        totals = self._summed(self._meters.take_episodes())
        count = int(totals.pop("episodes", 0))
        names = dict.fromkeys(["return", "length", *totals]) if count else {}
        return {"episodes": count} | {f"episode_{name}": totals[name] / count for name in names}

    def step_seconds(self, prefix: str = "") -> dict[str, float]:
        """Where the time has gone."""
        seconds = self._meters.seconds
        seconds = seconds | {"other": max(0.0, self._progress.seconds - sum(seconds.values()))}
        return {prefix + name: value for name, value in seconds.items()}

    def require_sound(self) -> None:
        """Before a checkpoint. The interval goes on, with what was read kept in the progress."""
        self._read_means()
        self._require(self.fault())

    def fault(self) -> str | None:
        """This rank's own, so it may be called alone."""
        sums = {name: total for name, (total, _) in self._progress.sums.items()}
        policy = self._parts.policy
        weights = [
            *policy.named_parameters(),
            ("the scaling", policy.scaling.offset * policy.scaling.scale),
        ]
        spoilt = (f"{name} is not finite" for name, w in weights if not w.isfinite().all())
        return self._meters.fault() or _not_finite(sums) or next(spoilt, None)

    def diverged(self, problem: str) -> DivergenceError:
        return DivergenceError(
            f"training diverged by step {self._progress.steps:,}: {problem}. "
            "Try a lower algo.learning_rate, or scale the observations or rewards."
        )

    def _read_means(self) -> None:
        self._meters.require_sound_envs()
        progress = self._progress
        updates, progress.read_updates = progress.updates - progress.read_updates, progress.updates
        for name, mean in self._meters.take_means().items():
            total, count = progress.sums.get(name, (0.0, 0))
            progress.sums[name] = [total + updates * mean, count + updates]

    def _require(self, own_problem: str | None) -> None:
        problems = self._group.gather(own_problem)
        for rank, problem in enumerate(problems):
            if problem:
                raise self.diverged(problem if all(problems) else f"on rank {rank}, {problem}")

    def _summed(self, values: dict[str, float]) -> dict[str, float]:
        gathered = self._group.gather(values)
        return {name: sum(other.get(name, 0) for other in gathered) for name in values}


def _not_finite(values: dict[str, float]) -> str | None:
    return next((f"{name} is {v}" for name, v in values.items() if not math.isfinite(v)), None)
