"""Ends a trial that is behind every one of the best trials.

The bars go out with the order, so that a worker never waits for the study.
"""

from collections.abc import Mapping, Sequence

from runner.search.objective import ranked, reached
from runner.search.settings import Settings
from runner.search.trials import Bars, Curve, Trial

STAGES = (0.4, 0.6, 0.8)
_LEADERS = 8
_LEAST_FINISHED = 12


def bars(trials: Sequence[Trial], settings: Settings) -> Bars:
    best = ranked(trials, settings)
    if not settings.prune or settings.objective == "front" or len(best) < _LEAST_FINISHED:
        return Bars()
    leaders = best[:_LEADERS]
    if settings.objective == "time":  # where a bar on the return would end just the short trials
        return Bars(seconds=leaders[-1].result[1] if reached(leaders[-1], settings) else None)
    stages = zip(*(trial.outcome.curve for trial in leaders), strict=False)
    return Bars([None if None in returns else min(returns) for returns in stages])


class Pruner:
    """Follows one run's records."""

    def __init__(self, total_steps: int, bars: Bars) -> None:
        self.curve: Curve = []
        self.reason: str | None = None
        self._total_steps, self._bars = total_steps, bars
        self._latest: float | None = None

    def is_behind(self, record: Mapping[str, float]) -> bool:
        latest = self._latest = record.get("episode_return", self._latest)
        bars, seconds = self._bars.returns, self._bars.seconds
        if seconds is not None and record["seconds"] > seconds:
            self.reason = f"it trained past the {seconds:.3g} s in which the best reach the target"
        for stage, share in enumerate(STAGES):
            if stage == len(self.curve) and record["step"] >= share * self._total_steps:
                self.curve.append(latest)
                bar = bars[stage] if stage < len(bars) else None
                if bar is not None and latest is not None and latest < bar:
                    self.reason = (
                        f"its return was {latest:.4g} at {share:.0%} of its steps, "
                        f"where the best trials had {bar:.4g} or more"
                    )
        return self.reason is not None
