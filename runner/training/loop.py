"""The one training loop, for every algorithm, backend and device."""

import math
import signal
import time
from collections.abc import Callable

from runner.backends.faults import env_faults
from runner.policies.calibration import calibrate
from runner.policies.policy import Policy
from runner.training.build_parts import Parts
from runner.training.evaluation import INTERVAL_ENVS, Score
from runner.training.metrics import Recorder
from runner.training.progress import Progress, updates_in
from runner.training.run_config import RunConfig
from runner.training.run_log import Report
from runner.training.save_checkpoint import Saver
from runner.training.signals import Signals, Votes

# Gets each record of metrics.jsonl and the live policy, and returns True to end the training.
Callback = Callable[[dict[str, float], Policy], bool | None]

_AUTO_RECORDS = 50
_AUTO_MOST_STEPS = 1_000_000
# The steps on the engine are recorded again whenever the count of updates has doubled, and at the
# end. That starts once the training has taken this many times as long as the first records did.
_BACKSTOP_AFTER = 10


class Loop:
    """Runs whole updates until `total_steps` is reached or passed, or something ends it sooner.

    `evaluate` scores the live policy on the envs from an index.
    """

    def __init__(
        self,
        config: RunConfig,
        parts: Parts,
        progress: Progress,
        saver: Saver,
        report: Report,
        evaluate: Callable[[int], Score],
        callback: Callback | None,
    ) -> None:
        self._config, self._parts, self._progress = config, parts, progress
        self._saver, self._report, self._callback = saver, report, callback
        self._evaluate = evaluate
        self._group = parts.backend.group
        self._batch = batch = parts.algo.steps_per_update * self._group.ranks.count
        self.recorder = Recorder(parts, progress)
        self.updates = -(-config.total_steps // batch)
        self.total_steps = self.updates * batch
        self.device_memory: int | None = None
        if (interval := config.log.interval) == "auto":
            interval = min(config.total_steps // _AUTO_RECORDS, _AUTO_MOST_STEPS)
        self._per_record = updates_in(interval, batch)
        self._per_evaluation = config.eval.interval and updates_in(config.eval.interval, batch)
        self._origin = 0.0  # the clock's reading at 0 seconds of training

    def run(self, signals: Signals) -> str:
        """Trains and saves. Returns what ended it, as `ended_by` in the summary."""
        backend, policy, progress = self._parts.backend, self._parts.policy, self._progress
        # Equal gradients keep the ranks' weights equal, unless their hardware rounds differently.
        alike = len(set(self._group.gather(backend.arithmetic()))) == 1
        # Nor does any gradient reach a network's buffers, such as a batch norm's.
        alike &= not list(policy.network.buffers())
        saver, votes, ending = self._saver, Votes(self._group), self._goal_reached()
        with backend.running():
            self._origin = (start := time.perf_counter()) - progress.seconds
            deadline = start + (self._config.stop.after_seconds or math.inf)
            if policy.scaling.automatic and not (progress.updates or self._config.init_from):
                progress.calibration_steps = self._group.ranks.count * self._calibrate()
            self._take_leaders_weights()
            backstop_from = _BACKSTOP_AFTER * backend.trace_seconds
            while not ending:
                self._parts.algo.update(progress.updates, progress.updates / self.updates)
                if not alike:
                    self._take_leaders_weights()
                progress.updates += 1
                progress.steps += self._batch
                if progress.updates.bit_count() == 1 and progress.seconds > backstop_from:
                    backend.record_again()
                now, ending = self._tick(), self._record_if_due()
                stop, late, due = votes.agree(signals.received, now > deadline, now > saver.due_at)
                if late and not ending:
                    ending = self._record_if_due(closing=True) or "time"
                if (due or saver.due_by_steps()) and not (ending or stop):
                    backend.meters.timed("checkpoint", self._save)()
                    (stop,) = self._group.largest([signals.received])  # or it would save twice
                if stop:
                    ending = signal.Signals(stop).name
            self.device_memory = backend.hardware.learner.used_memory()
            if progress.steps > saver.saved_step:
                self._save(last=True)
            backend.record_again()
        return ending

    def _tick(self) -> float:
        now = time.perf_counter()
        self._progress.seconds = now - self._origin
        return now

    def _record_if_due(self, closing: bool = False) -> str | None:
        """Returns what ends the training, if the record does."""
        progress, every = self._progress, self._per_evaluation
        last = progress.updates == self.updates
        evaluating = bool(every and (last or not progress.updates % every))
        due = last or closing or evaluating or not progress.updates % self._per_record
        if not due or progress.recorded_steps == progress.steps:
            return None
        record = self._record(evaluating)
        self._report.log(record)
        if self._group.ranks.leads:
            self._saver.best.offer(record)
        called_off = self._callback and self._ended_by(self._callback, record)
        return self._goal_reached() or ("callback" if called_off else None)

    def _goal_reached(self) -> str | None:
        if self._progress.updates >= self.updates:
            return "total_steps"
        target = self._config.stop.at_return
        latest = self._progress.returns.get(self._config.measure, -math.inf)
        return "return" if target is not None and latest >= target else None

    def _record(self, evaluating: bool) -> dict[str, float]:
        recorder, scores = self.recorder, dict[str, float]()
        learning = recorder.learning()
        if evaluating:
            self._parts.backend.meters.timed("evaluation", self._score)(scores)
        self._tick()  # again: the diagnostics waited for the device
        record = recorder.speed() | recorder.episodes() | scores | learning
        self._progress.returns = {k: record[k] for k in record.keys() & {self._config.measure}}
        return record | recorder.step_seconds("seconds_")

    def _score(self, into: dict[str, float]) -> None:
        for actor in self._parts.backend.actors:  # it must not see torch's threads change
            actor.settle()
        score = self._group.from_leader(lambda: self._evaluate(INTERVAL_ENVS))
        into |= {"eval_return": score.mean, "eval_length": score.mean_length}

    def _save(self, last: bool = False) -> None:
        self.recorder.require_sound()
        self._saver.save(self._report.sync, last)

    def _calibrate(self) -> int:
        with env_faults(self._parts.envs):
            return calibrate(self._parts.policy.scaling, self._parts.envs)

    def _ended_by(self, callback: Callback, record: dict[str, float]) -> bool:
        """The leader alone calls it, and decides for all."""
        return self._group.from_leader(lambda: bool(callback(dict(record), self._parts.policy)))

    def _take_leaders_weights(self) -> None:
        if self._group.ranks.count > 1:
            for tensor in self._parts.policy.state_dict().values():
                self._group.broadcast(tensor)
