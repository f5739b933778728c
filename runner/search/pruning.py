"""Ends a trial that is behind every one of the best trials, each at the same share of its steps.

The bars go out with the order, so that a worker never waits for the study.
"""

from collections.abc import Mapping, Sequence

from runner.search.objective import ranked
from runner.search.settings import Settings
from runner.search.trials import Curve, Trial

STAGES = (0.4, 0.6, 0.8)
_LEADERS = 8
_LEAST_FINISHED = 12


def bars(trials: Sequence[Trial], settings: Settings) -> Curve:
    best = ranked(trials, settings)
    if not settings.prune or settings.objective == "front" or len(best) < _LEAST_FINISHED:
        return []
    stages = zip(*(trial.outcome.curve for trial in best[:_LEADERS]), strict=False)
    return [None if None in returns else min(returns) for returns in stages]


class Pruner:
    """Follows one run's records."""

    def __init__(self, total_steps: int, bars: Curve) -> None:
        self.curve: Curve = []
        self.reason: str | None = None
        self._total_steps, self._bars = total_steps, bars
        self._latest: float | None = None

    def is_behind(self, record: Mapping[str, float]) -> bool:
        latest = self._latest = record.get("episode_return", self._latest)
        for stage, share in enumerate(STAGES):
            if stage == len(self.curve) and record["step"] >= share * self._total_steps:
                self.curve.append(latest)
                bar = self._bars[stage] if stage < len(self._bars) else None
                if bar is not None and latest is not None and latest < bar:
                    self.reason = (
                        f"its return was {latest:.4g} at {share:.0%} of its steps, "
                        f"where the best trials had {bar:.4g} or more"
                    )
        return self.reason is not None
