"""The one training loop, for every algorithm, backend and device."""

import math
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from runner import heartbeat
from runner.backends.env_errors import checking_envs
from runner.logging.logger import Logger
from runner.policies.calibration import calibrate
from runner.policies.policy import Policy
from runner.training.build_parts import Parts
from runner.training.evaluation import INTERVAL_ENVS, Score
from runner.training.recorder import Progress, Recorder
from runner.training.run_config import RunConfig
from runner.training.save_checkpoint import Saver
from runner.training.signals import Signals, Votes
from runner.training.torch_state import let_other_threads_run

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
    evaluate: Callable[[int], Score]  # takes the index of the first env
    callback: Callback | None
    device_memory: int | None = None

    def __post_init__(self) -> None:
        config, self.group = self.config, self.parts.backend.group
        self._batch_size = self.parts.algo.steps_per_update * self.group.ranks.count
        self.recorder = Recorder(self.parts, self.progress)
        self.updates = -(-config.total_steps // self._batch_size)
        self.total_steps = self.updates * self._batch_size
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
                self.parts.algo.update(progress.updates, progress.updates / self.updates)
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
        record = self._record(evaluating)
        self.logger.log(record)
        if self.group.ranks.leads:
            self.saver.keep_if_best(record)
        callback, policy = self.callback, self.parts.policy
        stop = callback and self.group.from_leader(lambda: bool(callback(dict(record), policy)))
        return self._goal_reached() or ("callback" if stop else None)

    def _goal_reached(self) -> str | None:
        if self.progress.updates >= self.updates:
            return "total_steps"
        target = self.config.stop.at_return
        latest = self.progress.returns.get(self.config.return_metric, -math.inf)
        return "return" if target is not None and latest >= target else None

    def _record(self, evaluating: bool) -> dict[str, float]:
        recorder, scores = self.recorder, dict[str, float]()
        losses = recorder.losses()
        if evaluating:
            self.parts.backend.meters.timed("evaluation", self._score)(scores)
        self._tick()  # again, because reading the losses waited for the device
        record = recorder.speed() | recorder.episodes() | scores | losses
        self.progress.returns = {k: record[k] for k in record.keys() & {self.config.return_metric}}
        return record | recorder.step_seconds("seconds_")

    def _score(self, into: dict[str, float]) -> None:
        for actor in self.parts.backend.actors:  # torch's thread count must not change under it
            actor.wait()
        score = self.group.from_leader(lambda: self.evaluate(INTERVAL_ENVS))
        into |= {"eval_return": score.mean, "eval_length": score.mean_length}

    def _save(self, last: bool = False) -> None:
        self.recorder.prepare_checkpoint()
        self.logger.sync()  # first, because a resume cannot recreate earlier records
        self.saver.save(last)

    def _broadcast_weights(self) -> None:
        if self.group.ranks.count > 1:
            for tensor in self.parts.policy.state_dict().values():
                self.group.broadcast(tensor)
