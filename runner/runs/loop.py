"""The one training loop, for every algorithm, backend and device."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Literal

from runner.backends.faults import env_faults
from runner.errors import TrainingError
from runner.policies.calibration import calibrate
from runner.policies.policy import Policy
from runner.runs.parts import Parts
from runner.runs.sinks.sink import Sink

# Gets each record of metrics.jsonl and the live policy, and returns True to end the training.
Callback = Callable[[dict[str, float], Policy], bool | None]

_AUTO_RECORDS = 50
_AUTO_MOST_STEPS = 1_000_000


class Loop:
    """Runs whole updates until `total_steps` is reached or passed."""

    def __init__(self, parts: Parts, total_steps: int, interval: int | Literal["auto"]) -> None:
        self._parts = parts
        self._group = parts.backend.group
        self._batch = batch = parts.algo.steps_per_update * self._group.ranks.count
        self.updates = -(-total_steps // batch)
        self.total_steps = self.updates * batch
        if interval == "auto":
            interval = min(total_steps // _AUTO_RECORDS, _AUTO_MOST_STEPS)
        self._updates_per_record = max(1, round(interval / batch))
        self.steps = self.calibration_steps = 0
        self.seconds = 0.0  # from the first env step to the end of the latest update
        self.device_memory: int | None = None
        self._logged = (0, 0.0)

    def run(self, sinks: Sequence[Sink], callback: Callback | None = None) -> None:
        algo = self._parts.algo
        backend = self._parts.backend
        # Equal gradients keep the ranks' weights equal, unless their hardware rounds differently.
        alike = len(set(self._group.gather(backend.arithmetic()))) == 1
        # Nor does any gradient reach a network's buffers, such as a batch norm's.
        alike &= not list(self._parts.policy.network.buffers())
        with backend.running():
            start = time.perf_counter()
            if self._parts.policy.scaling.automatic:
                self.calibration_steps = self._group.ranks.count * self._calibrate()
            self._take_leaders_weights()
            for index in range(self.updates):
                algo.update(index, index / self.updates)
                if not alike:
                    self._take_leaders_weights()
                self.steps += self._batch
                self.seconds = time.perf_counter() - start
                if (index + 1) % self._updates_per_record and index + 1 < self.updates:
                    continue
                learning = self._diagnostics()
                self.seconds = time.perf_counter() - start  # again: that waited for the device
                record = self._speed() | self._episodes() | learning | self.step_seconds("seconds_")
                for sink in sinks:
                    sink.log(record)
                if callback and self._ended_by(callback, record):
                    break
            self.device_memory = backend.hardware.learner.used_memory()
        if not all(weights.isfinite().all() for weights in self._parts.policy.parameters()):
            raise self._diverged("the weights are not finite")

    def step_seconds(self, prefix: str = "") -> dict[str, float]:
        """Where the time has gone."""
        seconds = self._parts.backend.meters.seconds
        seconds = seconds | {"other": max(0.0, self.seconds - sum(seconds.values()))}
        return {prefix + name: value for name, value in seconds.items()}

    def _calibrate(self) -> int:
        with env_faults(self._parts.envs):
            return calibrate(self._parts.policy.scaling, self._parts.envs)

    def _ended_by(self, callback: Callback, record: dict[str, float]) -> bool:
        """The leader alone calls it, and decides for all."""
        return self._group.from_leader(lambda: bool(callback(dict(record), self._parts.policy)))

    def _take_leaders_weights(self) -> None:
        for tensor in self._parts.policy.state_dict().values():
            self._group.broadcast(tensor)

    def _summed_over_ranks(self, values: dict[str, float]) -> dict[str, float]:
        gathered = self._group.gather(values)
        return {name: sum(other[name] for other in gathered) for name in values}

    def _speed(self) -> dict[str, float]:
        (steps, seconds), self._logged = self._logged, (self.steps, self.seconds)
        rate = (self.steps - steps) / (self.seconds - seconds)
        return {"step": self.steps, "seconds": self.seconds, "steps_per_second": rate}

    def _episodes(self) -> dict[str, float]:
        totals = self._summed_over_ranks(self._parts.backend.meters.take_episodes())
        count = int(totals.pop("episodes"))
        names = dict.fromkeys(["return", "length", *totals]) if count else {}
        return {"episodes": count} | {f"episode_{name}": totals[name] / count for name in names}

    def _diagnostics(self) -> dict[str, float]:
        values = self._parts.backend.meters.take_means() | self._parts.algo.diagnostics()
        ranks = self._group.ranks.count
        values = {name: total / ranks for name, total in self._summed_over_ranks(values).items()}
        for name, value in values.items():
            if not math.isfinite(value):
                raise self._diverged(f"{name} is {value}")
        return values

    def _diverged(self, problem: str) -> TrainingError:
        return TrainingError(
            f"training diverged by step {self.steps:,}: {problem}. "
            "Try a lower algo.learning_rate, or scale the observations or rewards."
        )
