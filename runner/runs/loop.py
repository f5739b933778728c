"""The one training loop, for every algorithm, backend and device."""

import math
import time
from collections.abc import Sequence
from typing import Literal

from runner.errors import TrainingError
from runner.runs.parts import Parts
from runner.runs.sinks.sink import Sink

_AUTO_RECORDS = 50
_AUTO_MOST_STEPS = 1_000_000


class Loop:
    """Runs whole updates until `total_steps` is reached or passed."""

    def __init__(self, parts: Parts, total_steps: int, interval: int | Literal["auto"]) -> None:
        self._parts = parts
        batch = parts.algo.steps_per_update
        self.updates = -(-total_steps // batch)
        self.total_steps = self.updates * batch
        if interval == "auto":
            interval = min(total_steps // _AUTO_RECORDS, _AUTO_MOST_STEPS)
        self._updates_per_record = max(1, round(interval / batch))
        self.steps = 0
        self.seconds = 0.0  # from the first env step to the end of the latest update
        self._logged = (0, 0.0)

    def run(self, sinks: Sequence[Sink]) -> None:
        algo = self._parts.algo
        with self._parts.cores.given_to(kernels=self._parts.backend.name == "fused"):
            start = time.perf_counter()
            for index in range(self.updates):
                algo.update(index, index / self.updates)
                self.steps += algo.steps_per_update
                self.seconds = time.perf_counter() - start
                if (index + 1) % self._updates_per_record and index + 1 < self.updates:
                    continue
                learning = self._diagnostics()
                self.seconds = time.perf_counter() - start  # again: that waited for the device
                record = self._speed() | self._episodes() | learning | self.step_seconds("seconds_")
                for sink in sinks:
                    sink.log(record)
        if not all(weights.isfinite().all() for weights in self._parts.policy.parameters()):
            raise self._diverged("the weights are not finite")

    def step_seconds(self, prefix: str = "") -> dict[str, float]:
        """Where the time has gone."""
        seconds = self._parts.backend.meters.seconds
        seconds = seconds | {"other": max(0.0, self.seconds - sum(seconds.values()))}
        return {prefix + name: value for name, value in seconds.items()}

    def _speed(self) -> dict[str, float]:
        (steps, seconds), self._logged = self._logged, (self.steps, self.seconds)
        rate = (self.steps - steps) / (self.seconds - seconds)
        return {"step": self.steps, "seconds": self.seconds, "steps_per_second": rate}

    def _episodes(self) -> dict[str, float]:
        totals = self._parts.envs.take_totals()
        count = int(totals.pop("episodes"))
        names = dict.fromkeys(["return", "length", *totals]) if count else {}
        return {"episodes": count} | {f"episode_{name}": totals[name] / count for name in names}

    def _diagnostics(self) -> dict[str, float]:
        values = self._parts.backend.meters.take_means() | self._parts.algo.diagnostics()
        for name, value in values.items():
            if not math.isfinite(value):
                raise self._diverged(f"{name} is {value}")
        return values

    def _diverged(self, problem: str) -> TrainingError:
        return TrainingError(
            f"training diverged by step {self.steps:,}: {problem}. "
            "Try a lower algo.learning_rate, or scale the observations or rewards."
        )
