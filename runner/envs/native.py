"""The C++ envs of native/envs/."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from runner.envs.batch import Flags, Floats, Integers, Spaces
from runner.errors import unknown
from runner.extension import native
from runner.ranges import Count, Number, Range


def parameter_types(name: str) -> dict[str, object]:
    """The parameters that an env's header declares, as the types of config fields."""
    if name not in native.env_names():
        raise unknown("env", name, native.env_names())
    return {
        p.name: Annotated[int if p.integer else float, Range(p.low, p.high)]
        for p in native.env_parameters(name)
    }


@dataclass(frozen=True)
class EnvConfig:
    name: str
    num_envs: Count
    parameters: Mapping[str, float]  # in the config, these stand beside the other keys
    solved_at: Number | None = None  # the mean return that counts as solving it

    def kind(self) -> native.EnvKind:
        return native.EnvKind(self.name, self.parameters)

    def spaces(self) -> Spaces:
        spec = self.kind().spec
        return Spaces(spec.observation_size, spec.actions)

    def memory(self) -> int:
        return self.num_envs * (self.kind().state_bytes + 64)  # with its episode totals


class NativeEnvs:
    """Meets `Envs`. The fused collect takes `batch` and steps it without Python."""

    def __init__(
        self, config: EnvConfig, seed: int, pool: native.Pool, first_index: int = 0
    ) -> None:
        self.config = config
        self.spaces = config.spaces()
        self.count = config.num_envs
        self.seed = seed
        self.first_index = first_index
        self.batch = native.EnvBatch(config.kind(), self.count, seed, first_index, pool)

    def observe(self, observations: Floats) -> None:
        self.batch.observe(observations)

    def step(
        self,
        actions: Integers,
        observations: Floats,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Floats,
    ) -> None:
        self.batch.step(actions, observations, rewards, terminated, truncated, final_observations)

    def take_totals(self) -> dict[str, float]:
        return self.batch.take_totals()
