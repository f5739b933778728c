"""Ends a trial early if it is behind all of the best trials.

The thresholds are sent with the order, so that a worker never waits for the study.
"""

from collections.abc import Mapping, Sequence

from runner.search.objective import ranked, reached
from runner.search.settings import Settings
from runner.search.trials import Curve, Thresholds, Trial

STAGES = (0.4, 0.6, 0.8)
_LEADERS = 8
_MIN_FINISHED = 12


def thresholds(trials: Sequence[Trial], settings: Settings) -> Thresholds:
    best = ranked(trials, settings)
    if not settings.prune or settings.objective == "front" or len(best) < _MIN_FINISHED:
        return Thresholds()
    leaders = best[:_LEADERS]
    if settings.objective == "time":  # a threshold on the return would prune the short trials
        return Thresholds(seconds=leaders[-1].result[1] if reached(leaders[-1], settings) else None)
    stages = zip(*(trial.outcome.curve for trial in leaders), strict=False)
    return Thresholds([None if None in returns else min(returns) for returns in stages])


class Pruner:
    """Compares one run's metric records with the thresholds."""

    def __init__(
        self, total_steps: int, thresholds: Thresholds, metric: str = "return", sign: int = 1
    ) -> None:
        self.curve: Curve = []
        self.reason: str | None = None
        self._total_steps, self._thresholds = total_steps, thresholds
        self._metric, self._sign = metric, sign
        self._latest: float | None = None

    def is_behind(self, record: Mapping[str, float], policy: object = None) -> bool:
        """Serves as the run's callback."""
        if (value := record.get(f"episode_{self._metric}")) is not None:
            self._latest = self._sign * value
        latest = self._latest
        returns, seconds = self._thresholds.returns, self._thresholds.seconds
        if seconds is not None and record["seconds"] > seconds:
            self.reason = f"it trained past the {seconds:.3g} s in which the best reach the target"
        for stage, share in enumerate(STAGES):
            if stage == len(self.curve) and record["step"] >= share * self._total_steps:
                self.curve.append(latest)
                least = returns[stage] if stage < len(returns) else None
                if least is not None and latest is not None and latest < least:
                    self.reason = (
                        f"its {self._metric} was {self._sign * latest:.4g} at {share:.0%} of "
                        f"its steps, where the best trials had {self._sign * least:.4g} or better"
                    )
        return self.reason is not None
