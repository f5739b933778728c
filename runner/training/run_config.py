"""The checked config of a run. conf/ holds each key's default and meaning."""

from dataclasses import dataclass
from typing import Annotated, Literal

from runner.algos.algorithm import Algorithm
from runner.backends.choice import BackendName
from runner.devices.choose import DeviceConfig
from runner.devices.compute import Precision
from runner.envs.batch import EnvSource
from runner.logging.wandb import WandbConfig
from runner.ranges import Count, Number, Positive, Range, Seed, Threads
from runner.training.component import Part, PolicyPart
from runner.training.evaluation import EvalConfig, Steps


@dataclass(frozen=True)
class LogConfig:
    interval: Literal["auto"] | Steps
    console: Literal["auto", "live", "plain", "quiet"]
    curve: bool
    tensorboard: bool = False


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
    """As much as it takes to load a saved policy, which needs no env."""

    seed: Seed
    policy: PolicyPart
    eval: EvalConfig


@dataclass(frozen=True)
class PlayConfig(AgentConfig):
    """As much as it takes to score it."""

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
    algo: Part[Algorithm]
    checkpoint: CheckpointConfig
    stop: StopConfig
    rank_timeout: Annotated[float, Range(1, 1e6)]
    log: LogConfig
    wandb: WandbConfig

    @property
    def measure(self) -> str:
        """The field of a record by which the best policy and `stop.at_return` are judged."""
        return "eval_return" if self.eval.interval else "episode_return"
