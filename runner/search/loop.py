"""The one loop of a sweep, for local workers, for Ray, and for each launch that shares a study."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from runner.errors import TrainingError
from runner.search.schedule import Schedule
from runner.search.study import Study
from runner.search.trials import Order, Outcome, Reply, Trial
from runner.search.workers import Death, News, Workers

_SECONDS_BETWEEN_LOOKS = 0.25
_FAILURES_TO_STOP = 5


@dataclass(frozen=True)
class _Busy:
    trial: Trial
    since: float


class Loop:
    """`show` is called at each look, with the trials that have ended since the last."""

    def __init__(
        self,
        study: Study,
        schedule: Schedule,
        workers: Workers,
        trial_timeout: float,
        order_for: Callable[[Trial], Order],
        show: Callable[[list[Trial]], None],
        notice: Callable[[str], None],
    ) -> None:
        self._study, self._schedule, self._workers = study, schedule, workers
        self._limit, self._order_for = trial_timeout, order_for
        self._show, self._notice = show, notice
        self._idle: list[int] = []
        self._busy: dict[int, _Busy] = {}
        self._ended: list[Trial] = []  # since the last look
        self._failures: list[Trial] = []
        self._noticed: set[str] = set()

    def run(self) -> None:
        for place in range(self._workers.count):
            self._workers.start(place)
        while True:
            news = self._workers.wait(_SECONDS_BETWEEN_LOOKS)
            with self._study.turn():
                for place, item in news:
                    self._hear(place, item)
                self._end_overdue()
                self._stop_if_hopeless()
                while self._idle and (trial := self._schedule.take()):
                    self._busy[place := self._idle.pop()] = _Busy(trial, time.monotonic())
                    self._workers.send(place, self._order_for(trial))
                self._show(self._ended)
                self._ended = []
                if not self._busy and self._schedule.is_over():
                    return

    def _hear(self, place: int, news: News) -> None:
        if isinstance(news, Reply):
            self._pass_on(news.notices)
            self._end(place, news.outcome)
        elif isinstance(news, Death) and place in self._busy:
            self._end(place, Outcome("failed", news.reason))
        elif isinstance(news, Death) and place not in self._idle:
            raise TrainingError(
                f"a worker could not start: {news.reason}. If a script calls runner.sweep, it must "
                'do so under `if __name__ == "__main__":`.'
            )
        if isinstance(news, Death) or (news and news.spoilt):
            self._replace(place)
        else:
            self._idle.append(place)

    def _end_overdue(self) -> None:
        for place, busy in list(self._busy.items()):
            if time.monotonic() - busy.since > self._limit:
                outcome = Outcome("failed", f"it ran past sweep.trial_timeout={self._limit:g}")
            elif busy.trial.finalist is None and self._schedule.is_late():
                outcome = Outcome("pruned", "the search's time ran out")
            else:
                continue
            self._replace(place)
            self._end(place, outcome)

    def _replace(self, place: int) -> None:
        self._idle = [other for other in self._idle if other != place]
        self._workers.kill(place)
        self._workers.start(place)

    def _end(self, place: int, outcome: Outcome) -> None:
        busy = self._busy.pop(place)
        seconds, clock = time.monotonic() - busy.since, self._schedule.clock()
        trial = replace(busy.trial, outcome=outcome, wall_seconds=seconds, ended_at=clock)
        self._study.update(trial)
        self._ended.append(trial)
        self._failures += [trial] * (trial.state == "failed")

    def _pass_on(self, notices: list[str]) -> None:
        """Each kind once, or hundreds of trials would say the same."""
        for text in notices:
            if (kind := _kind(text)) not in self._noticed:
                self._noticed.add(kind)
                self._notice(text)

    def _stop_if_hopeless(self) -> None:
        """By this launch's failures alone, since the cause of earlier ones may have been mended."""
        reasons = [str(trial.outcome.reason) for trial in self._failures[:_FAILURES_TO_STOP]]
        if (
            len(reasons) == _FAILURES_TO_STOP
            and len(set(map(_kind, reasons))) == 1
            and not any(trial.state == "finished" for trial in self._study.trials)
        ):
            raise TrainingError(
                f"the first {len(reasons)} trials failed the same way: {reasons[0]}"
            )


def _kind(text: str) -> str:
    """Without the numbers, which differ from trial to trial."""
    return re.sub(r"\d[\d.,]*(e[-+]?\d+)?", "", text)
