"""The C++ envs of native/envs/."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from runner.envs.actions import Actions
from runner.envs.batch import Flags, Floats, Rows, Spaces
from runner.envs.observations import Field, Observations
from runner.errors import InputError, unknown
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
    """Meets `EnvSource`."""

    name: str
    num_envs: Count
    parameters: Mapping[str, float]  # in the config, these stand beside the other keys
    solved_at: Number | None = None  # the mean return that counts as solving it

    @property
    def label(self) -> str:
        return self.name

    @property
    def agents(self) -> int:
        return self.kind().spec.agents

    @property
    def evaluation_envs(self) -> int:
        return 256

    def kind(self) -> native.EnvKind:
        try:
            return native.EnvKind(self.name, self.parameters)
        except ValueError as error:
            raise InputError(f"{error}.") from None

    @property
    def spaces(self) -> Spaces:
        spec = self.kind().spec
        shape, choices, controls = tuple(spec.observation_shape), tuple(spec.choices), spec.controls
        field = (
            Field(shape, "uint8", high=spec.observation_high)
            if spec.observation_bytes
            else Field(shape)
        )
        if controls:
            low, high = (spec.control_low,) * controls, (spec.control_high,) * controls
            actions = Actions((controls,), low=low, high=high)
        else:
            actions = Actions((len(choices),) if choices[1:] else (), choices, masked=spec.masked)
        return Spaces(Observations((field,)), actions)

    def memory(self, count: int) -> int:
        return count * (self.kind().state_bytes + 64)  # with its episode totals

    def make(self, count: int, seed: int, first_index: int, pool: native.Pool) -> "NativeEnvs":
        return NativeEnvs(self, count, seed, first_index, pool)


class NativeEnvs:
    """Meets `Envs`. The fused collect takes `batch` and steps it without Python."""

    def __init__(
        self, config: EnvConfig, count: int, seed: int, first_index: int, pool: native.Pool
    ) -> None:
        self.config = config
        self.name = config.name
        self.spaces = config.spaces
        self.count = count * config.agents
        self.seed = seed
        self.first_index = first_index * config.agents
        self.batch = native.EnvBatch(config.kind(), self.count, seed, self.first_index, pool)

    def observe(self, observations: Rows) -> None:
        self.batch.observe(observations)

    def mask(self, legal: Flags) -> None:
        self.batch.mask(legal)

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
    ) -> None:
        self.batch.step(actions, observations, rewards, terminated, truncated, final_observations)

    def take_totals(self) -> dict[str, float]:
        return self.batch.take_totals()

    def close(self) -> None:
        pass
