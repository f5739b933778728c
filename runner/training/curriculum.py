"""Changes an env's parameters during training, by the step count or by a metric."""

import bisect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Annotated, Any

from runner.envs.batch import EnvSource
from runner.envs.totals import sum_and_count
from runner.errors import InputError
from runner.ranges import Count, Number, Range
from runner.training.metrics import EVALUATION, Metric


@dataclass(frozen=True)
class CurriculumConfig:
    """One parameter's curriculum: the keys below `curriculum.NAME`. See docs/curricula.md."""

    values: tuple[Any, ...]
    steps: tuple[Annotated[int, Range(0, 10**15)], ...] | None = None
    interpolate: bool = True
    metric: str | None = None
    threshold: Number | tuple[Number, ...] | None = None
    episodes: Count = 100
    eval: Any = None

    @property
    def evaluated_value(self) -> Any:
        return self.values[-1] if self.eval is None else self.eval

    def scheduled_value(self, step: int, total_steps: int) -> Any:
        values = self.values
        smooth = self.interpolate and all(type(value) in (int, float) for value in values)
        intervals = max(1, len(values) - smooth)
        steps = self.steps or [total_steps * i / intervals for i in range(len(values))]
        i = max(0, bisect.bisect_right(steps, step) - 1)
        if not smooth or i + 1 == len(values) or step <= steps[i]:
            return values[i]
        fraction = (step - steps[i]) / (steps[i + 1] - steps[i])
        value = values[i] + fraction * (values[i + 1] - values[i])
        return round(value) if all(type(each) is int for each in values) else value

    def check(self, name: str, env: EnvSource, evaluates: bool) -> None:
        key, count = f"curriculum.{name}", len(self.values)
        if self.steps is not None and self.metric is not None:
            raise InputError(f"{key} has both steps and a metric to move it. Keep one.")
        if self.steps is not None and (
            len(self.steps) != count or any(a >= b for a, b in pairwise(self.steps))
        ):
            raise InputError(f"{key}.steps must be {count} rising step counts, one for each value.")
        if (self.metric is None) != (self.threshold is None):
            raise InputError(
                f"{key} needs both a metric and a threshold, as in {key}.metric=return "
                f"{key}.threshold=0.8, or neither."
            )
        if isinstance(self.threshold, tuple) and len(self.threshold) != count - 1:
            raise InputError(
                f"{key}.threshold must be one number, or {count - 1}: one for each change."
            )
        if self.metric is not None:
            Metric.named(self.metric).check(f"{key}.metric", env.metrics, evaluates)
        for value in (*self.values, self.evaluated_value):
            if problem := env.why_not_like(env.with_parameters({name: value})):
                raise InputError(f"{key} cannot take the value {value}: that {problem}.")


@dataclass
class _Stage:
    index: int = 0
    skipped: float = 0  # how many more episodes may have begun in the previous stage
    total: float = 0  # of the metric, over `count` episodes
    count: float = 0


class Curriculum:
    """Tracks each parameter's current value.

    `envs` is the number of envs on all ranks. Every rank must pass the same totals to `advance`.
    """

    def __init__(
        self,
        configs: Mapping[str, CurriculumConfig],
        total_steps: int,
        envs: int,
        notice: Callable[[str], None],
        state: Mapping[str, Any] | None = None,
        step: int = 0,
    ) -> None:
        self._configs, self._total_steps, self._envs = configs, total_steps, envs
        self._notice = notice
        self.metrics = {name: Metric.named(c.metric) for name, c in configs.items() if c.metric}
        stages = state["stages"] if state else {}
        self._stages = {name: _Stage(**stages.get(name, {})) for name in self.metrics}
        # How many running episodes may have begun before every parameter had its last value.
        # None until every parameter has it.
        self._older: float | None = state["older"] if state else None
        self.values = self._values_at(step)

    def state(self) -> dict[str, Any]:
        stages = {name: asdict(stage) for name, stage in self._stages.items()}
        return {"stages": stages, "older": self._older}

    def is_final(self, record: Mapping[str, float]) -> bool:
        """Takes each log record, and says if all its episodes had the last values."""
        if not self._configs:
            return True
        older = self._older
        if any(self.values[name] != config.values[-1] for name, config in self._configs.items()):
            self._older = None
        else:
            self._older = self._envs if older is None else older - record["episodes"]
        return older is not None and self._older is not None and older <= 0

    def record(self) -> dict[str, float]:
        values = {f"curriculum_{name}": value for name, value in self.values.items()}
        numbers = {key: +value for key, value in values.items() if isinstance(value, int | float)}
        return numbers | {f"curriculum_{name}_stage": s.index for name, s in self._stages.items()}

    def advance(self, step: int, totals: Mapping[str, float], record: Mapping[str, float]) -> bool:
        """Takes an update's episode totals, and its log record if any. Says if a value changed."""
        for name, stage in self._stages.items():
            config, metric = self._configs[name], self.metrics[name]
            if stage.index + 1 == len(config.values):
                continue
            if metric.source == EVALUATION:
                value = record.get(metric.key)
            else:
                value = self._window_mean(stage, totals, metric.name, config.episodes)
            thresholds: Any = config.threshold
            threshold = thresholds[stage.index] if isinstance(thresholds, tuple) else thresholds
            if value is not None and metric.sign * value >= metric.sign * threshold:
                self._stages[name] = _Stage(stage.index + 1, skipped=self._envs)
                self._notice(
                    f"{metric.key} is {value:.4g} at step {step:,}, so {name} becomes "
                    f"{config.values[stage.index + 1]}"
                )
        before, self.values = self.values, self._values_at(step)
        return before != self.values

    def _window_mean(
        self, stage: _Stage, totals: Mapping[str, float], name: str, episodes: int
    ) -> float | None:
        """Waits for at least one episode per env, since short episodes are the first to end."""
        if stage.skipped > 0:
            stage.skipped -= totals.get("episodes", 0)
            return None
        total, count = sum_and_count(totals, name)
        stage.total, stage.count = stage.total + total, stage.count + count
        if stage.count < max(episodes, self._envs):
            return None
        mean, stage.total, stage.count = stage.total / stage.count, 0, 0
        return mean

    def _values_at(self, step: int) -> dict[str, Any]:
        return {
            name: config.values[self._stages[name].index]
            if name in self._stages
            else config.scheduled_value(step, self._total_steps)
            for name, config in self._configs.items()
        }
