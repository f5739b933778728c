"""The checked config of a run. conf/ holds each key's default and meaning."""

from dataclasses import dataclass
from typing import Annotated, Literal

from runner.algos.algorithm import Algorithm
from runner.backends.dispatch import BackendName
from runner.devices.compute import Precision
from runner.devices.placement import DeviceConfig
from runner.envs.batch import EnvSource
from runner.logging.logger import LogConfig
from runner.logging.wandb import WandbConfig
from runner.ranges import Count, Number, Positive, Range, Seed, Threads
from runner.training.component import Component, PolicyComponent
from runner.training.evaluation import EvalConfig, Steps


@dataclass(frozen=True)
class CheckpointConfig:
    interval: Literal["auto"] | Steps
    keep: Count


@dataclass(frozen=True)
class StopConfig:
    at_return: Number | None
    after_seconds: Positive | None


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

    @property
    def return_metric(self) -> str:
        """Names the metric that picks the best policy and triggers `stop.at_return`."""
        return "eval_return" if self.eval.interval else "episode_return"
