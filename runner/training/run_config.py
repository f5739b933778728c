"""The checked config of a run. conf/ holds each key's default and meaning."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from runner.algos.algorithm import Algorithm
from runner.backends.dispatch import BackendName
from runner.devices.compute import Precision
from runner.devices.placement import DeviceConfig
from runner.envs.batch import EnvSource
from runner.logging.logger import LogConfig
from runner.logging.wandb import WandbConfig
from runner.policies.policy import Policy
from runner.ranges import Count, Number, Positive, Range, Seed, Threads
from runner.self_play.config import OpponentsConfig
from runner.self_play.league import RATING
from runner.self_play.versus import largest_team
from runner.training.component import Component, PolicyComponent
from runner.training.curriculum import CurriculumConfig
from runner.training.evaluation import EvalConfig, Steps
from runner.training.metrics import EVALUATION, TRAINING, Metric


@dataclass(frozen=True)
class CheckpointConfig:
    interval: Literal["auto"] | Steps
    keep: Count


@dataclass(frozen=True)
class StopConfig:
    at_return: Number | None
    after_seconds: Positive | None
    at_score: Number | None = None


@dataclass(frozen=True)
class AgentConfig:
    """These keys are enough to load a saved policy."""

    seed: Seed
    policy: PolicyComponent
    eval: EvalConfig


@dataclass(frozen=True)
class PlayConfig(AgentConfig):
    """These keys are enough to evaluate a policy."""

    threads: Literal["auto"] | Threads
    backend: BackendName
    instruction_set: Literal["auto", "avx512", "avx2", "baseline", "neon"]
    inference_device: str
    precision: Precision
    compile: bool
    overlap: bool
    device: DeviceConfig
    env: EnvSource
    curriculum: dict[str, CurriculumConfig] = field(default_factory=dict, kw_only=True)
    self_play: bool = field(default=False, kw_only=True)
    opponents: OpponentsConfig = field(default=OpponentsConfig(), kw_only=True)
    # Reads a saved agent. It is given, because only the layers above can read a saved config.
    load_opponent: Callable[[Path], Policy] | None = field(
        default=None, kw_only=True, compare=False, metadata={"key": False}
    )

    @property
    def has_opponents(self) -> bool:
        """Whether the learner plays one side, and the other sides are a part of its env."""
        return (self.self_play or self.env.turn_based) and self.env.agents > 1

    @property
    def learners(self) -> int:
        """The number of agents in each world that the algorithm sees."""
        return largest_team(self.env) if self.has_opponents else self.env.agents

    @property
    def evaluated_env(self) -> EnvSource:
        values = {name: entry.evaluated_value for name, entry in self.curriculum.items()}
        return self.env.with_parameters(values)


@dataclass(frozen=True)
class RunConfig(PlayConfig):
    total_steps: Steps
    init_from: str | None
    algo: Component[Algorithm]
    checkpoint: CheckpointConfig
    stop: StopConfig
    rank_timeout: Annotated[float, Range(1, 1e6)]
    log: LogConfig
    wandb: WandbConfig
    score: str = "return"

    def metric(self, name: str) -> Metric:
        """A plain name means the evaluation's value if the run has `eval.interval`."""
        return Metric.named(name, EVALUATION if self.eval.interval else TRAINING)

    @property
    def best_by(self) -> Metric:
        """In self-play the training return says nothing, so the rating stands in for it."""
        metric, is_rated = self.metric(self.score), self.self_play and self.opponents.past_share
        return (
            Metric(TRAINING, RATING)
            if is_rated and metric == Metric(TRAINING, "return")
            else metric
        )

    @property
    def goals(self) -> dict[str, tuple[Metric, float]]:
        """Returns each metric that ends the run and its target, by the summary's `ended_by`."""
        targets = {
            "return": ("return", self.stop.at_return),
            "score": (self.score, self.stop.at_score),
        }
        return {k: (self.metric(name), at) for k, (name, at) in targets.items() if at is not None}
