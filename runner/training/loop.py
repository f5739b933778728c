"""The one training loop, for every algorithm, backend and device."""

import math
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from runner import heartbeat
from runner.backends.env_errors import checking_envs
from runner.devices.global_state import let_other_threads_run
from runner.errors import TrainingError
from runner.logging.logger import Logger
from runner.policies.calibration import calibrate
from runner.policies.policy import Policy
from runner.training.build_parts import Parts
from runner.training.evaluation import Score
from runner.training.metrics import EVALUATION
from runner.training.recorder import Progress, Recorder
from runner.training.run_config import RunConfig
from runner.training.save_checkpoint import Saver
from runner.training.signals import Signals, Votes

# Gets each record of metrics.jsonl and the live policy, and returns True to end the training.
Callback = Callable[[dict[str, float], Policy], bool | None]

_AUTO_RECORDS = 50
_AUTO_MAX_INTERVAL = 1_000_000
# The engine traces its steps again whenever the update count doubles, to catch changed Python
# state. That starts once training has taken this many times as long as the first trace.
_RETRACE_AFTER = 10


@dataclass
class Loop:
    config: RunConfig
    parts: Parts
    progress: Progress
    saver: Saver
    logger: Logger
    evaluate: Callable[[], Score]
    notice: Callable[[str], None]
    callback: Callback | None
    device_memory: int | None = None

    def __post_init__(self) -> None:
        config, self.group = self.config, self.parts.backend.group
        self._batch_size = self.parts.algo.steps_per_update * self.group.ranks.count
        self.recorder = Recorder(self.parts, self.progress)
        self.updates = -(-config.total_steps // self._batch_size)
        self.total_steps = self.updates * self._batch_size
        self._latest_record: dict[str, float] = {}  # of the latest update, if that has one
        self._unseen = {config.metric(config.score), *self.parts.curriculum.metrics.values()}
        self._log_interval = config.log.interval
        if self._log_interval == "auto":
            self._log_interval = min(config.total_steps // _AUTO_RECORDS, _AUTO_MAX_INTERVAL)

    def run(self, signals: Signals) -> str:
        """Trains and saves. Returns what ended the training: the summary's `ended_by`."""
        backend, policy, progress = self.parts.backend, self.parts.policy, self.progress
        # Equal gradients keep the ranks' weights equal, unless their hardware rounds differently
        # or the network has buffers, such as a batch norm's.
        same_rounding = len(set(self.group.gather(backend.arithmetic()))) == 1
        ranks_drift = not same_rounding or bool(list(policy.network.buffers()))
        saver, votes, ending = self.saver, Votes(self.group), self._goal_reached()
        with backend.running():
            self._clock_origin = (start := time.perf_counter()) - progress.seconds
            deadline = start + (self.config.stop.after_seconds or math.inf)
            if policy.scaling.automatic and not (progress.updates or self.config.init_from):
                with checking_envs(self.parts.envs):
                    steps = calibrate(policy.scaling, self.parts.envs)
                progress.calibration_steps = self.group.ranks.count * steps
            self._broadcast_weights()
            retrace_from = _RETRACE_AFTER * backend.trace_seconds
            while not ending:
                let_other_threads_run()
                totals = self._update()
                if ranks_drift:
                    self._broadcast_weights()
                progress.updates += 1
                progress.steps += self._batch_size
                heartbeat.beat(progress.updates / self.updates)
                if progress.updates.bit_count() == 1 and progress.seconds > retrace_from:
                    backend.record_again()
                now, ending = self._tick(), self._log_if_due()
                stop, late, due = votes.agree(signals.received, now > deadline, now > saver.due_at)
                if late and not ending:
                    ending = self._log_if_due(force=True) or "time"
                if self.config.curriculum:
                    self._follow_curriculum(totals)
                if (due or self._is_due(self.config.checkpoint.interval)) and not (ending or stop):
                    backend.meters.timed("checkpoint", self._save)()
                    (stop,) = self.group.largest([signals.received])  # or it would save twice
                if stop:
                    ending = signal.Signals(stop).name
            self.device_memory = backend.hardware.learner.used_memory()
            if progress.steps > saver.saved_step:
                self._save(last=True)
            backend.record_again()
        return ending

    def _update(self) -> dict[str, float]:
        """Returns the totals of the episodes that ended in it, if a curriculum needs them."""
        episodes, self._latest_record = self.parts.backend.meters.episodes, {}
        before = dict(episodes) if self.parts.curriculum.metrics else None
        if self.parts.league:
            self.parts.league.prepare(self.progress.updates, self.progress.steps)
        self.parts.algo.update(self.progress.updates, self.progress.updates / self.updates)
        if before is None:
            return {}
        return self.recorder.sum_over_ranks({k: episodes[k] - before.get(k, 0) for k in episodes})

    def _follow_curriculum(self, totals: dict[str, float]) -> None:
        if self.parts.curriculum.advance(self.progress.steps, totals, self._latest_record):
            for actor in self.parts.backend.actors:  # its thread may be stepping the envs
                actor.wait()
            self.parts.envs.set_parameters(self.parts.curriculum.values)

    def _is_due(self, interval: int | str | None) -> bool:
        """An interval in env steps is rounded to whole updates."""
        if not isinstance(interval, int):
            return False
        return self.progress.updates % max(1, round(interval / self._batch_size)) == 0

    def _tick(self) -> float:
        now = time.perf_counter()
        self.progress.seconds = now - self._clock_origin
        return now

    def _log_if_due(self, force: bool = False) -> str | None:
        """Returns what ends the training, if the new record ends it."""
        progress, eval_interval = self.progress, self.config.eval.interval
        last = progress.updates == self.updates
        evaluating = bool(eval_interval) and (last or self._is_due(eval_interval))
        due = last or force or evaluating or self._is_due(self._log_interval)
        if not due or progress.recorded_steps == progress.steps:
            return None
        record = self._latest_record = self._record(evaluating)
        self._note_missing_metrics(record)
        self.logger.log(record)
        # An easy stage's episodes must not end the run, or pick its best policy.
        final = self.parts.curriculum.is_final(record)
        comparable = {k: v for k, v in record.items() if final or k.startswith(EVALUATION)}
        watched = {self.config.metric(name).key for name in ("return", self.config.score)}
        progress.returns = {key: record[key] for key in sorted(comparable.keys() & watched)}
        if self.group.ranks.leads:
            self.saver.keep_if_best(comparable)
        callback, policy = self.callback, self.parts.policy
        stop = callback and self.group.from_leader(lambda: bool(callback(dict(record), policy)))
        return self._goal_reached() or ("callback" if stop else None)

    def _goal_reached(self) -> str | None:
        if self.progress.updates >= self.updates:
            return "total_steps"
        for ending, (metric, target) in self.config.goals.items():
            if metric.merit(self.progress.returns) >= metric.sign * target:
                return ending
        return None

    def _note_missing_metrics(self, record: dict[str, float]) -> None:
        """The metrics of a Gymnasium env are not known until its first episodes have ended."""
        for metric in [each for each in self._unseen if f"{each.source}return" in record]:
            self._unseen.remove(metric)
            if metric.key not in record:
                known = ", ".join(key for key in record if key.startswith(metric.source))
                self.notice(f"warning: there is no {metric.key} so far. The run logs {known}")

    def _record(self, evaluating: bool) -> dict[str, float]:
        recorder, scores = self.recorder, dict[str, float]()
        losses = recorder.losses()
        if evaluating:
            self.parts.backend.meters.timed("evaluation", self._score)(scores)
        self._tick()  # again, because reading the losses waited for the device
        record = recorder.speed() | recorder.episodes() | scores
        record |= self.parts.curriculum.record() | losses
        return record | recorder.step_seconds("seconds_")

    def _score(self, into: dict[str, float]) -> None:
        for actor in self.parts.backend.actors:  # torch's thread count must not change under it
            actor.wait()
        score = self.group.from_leader(self.evaluate)
        into |= {f"eval_{name}": value for name, value in score.means.items()}

    def _save(self, last: bool = False, env_failed: bool = False) -> None:
        self.recorder.prepare_checkpoint()
        self.logger.sync()  # first, because a resume cannot recreate earlier records
        self.saver.save(last, env_failed)

    def save_after_env_error(self) -> None:
        """An env fails before an update learns anything, so all but its episodes can be resumed.

        Other ranks or an overlapping actor may be anywhere in their work, so then it saves nothing.
        """
        alone = self.group.ranks.count == 1 and not self.parts.backend.actors
        if alone and self.progress.steps > self.saver.saved_step:
            with suppress(TrainingError):  # the env's error matters more
                self._save(last=True, env_failed=True)

    def _broadcast_weights(self) -> None:
        if self.group.ranks.count > 1:
            for tensor in self.parts.policy.state_dict().values():
                self.group.broadcast(tensor)
