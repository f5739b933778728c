"""C++ envs: the built-in ones in native/envs/, and a user's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray

from runner.envs.actions import Actions
from runner.envs.batch import Flags, Floats, Rows, Spaces
from runner.envs.examples import CLASSES
from runner.envs.goals import Goals
from runner.envs.observations import Field, Observations
from runner.errors import InputError, unknown
from runner.extension import native
from runner.ranges import Count, Number, Range

if TYPE_CHECKING:
    from gymnasium import Space


def built_in_names() -> list[str]:
    """Lists the built-in envs, both the C++ ones and the `runner.Env` classes."""
    return sorted([*native.env_names(), *CLASSES])


def parameter_types(name: str, library: str = "") -> dict[str, object]:
    """Returns the parameters that an env's header declares, as types for config fields."""
    return {
        p.name: Annotated[int if p.integer else float, Range(p.low, p.high)]
        for p in _declared(name, library)
    }


def parameter_defaults(name: str, library: str = "") -> dict[str, float]:
    def as_written(value: float) -> float:  # 0.1f, and not 0.10000000149
        return float(str(np.float32(value))) if float(np.float32(value)) == value else value

    return {
        p.name: int(p.initial) if p.integer else as_written(p.initial)
        for p in _declared(name, library)
    }


def _declared(name: str, library: str) -> list[native.Parameter]:
    if not library and name not in native.env_names():
        raise unknown("env", name, built_in_names())
    try:
        return native.env_parameters(name, library)
    except ValueError as error:
        raise InputError(f"{error}.") from None


@dataclass(frozen=True)
class EnvConfig:
    """The `EnvSource` of a C++ env."""

    name: str
    num_envs: Count
    parameters: Mapping[str, Any] = field(metadata={"key": False})  # each is a config key itself
    solved_at: Number | None = None  # the mean return that counts as solving it
    library: str = field(default="", metadata={"key": False})  # a user's header, compiled
    header: str = field(default="", metadata={"key": False})

    @property
    def label(self) -> str:
        return self.name

    @property
    def parameter_types(self) -> dict[str, Any]:
        return parameter_types(self.name, self.library)

    def parameter_type(self, name: str) -> Any:
        if name not in (types := self.parameter_types):
            raise unknown(f"parameter of {self.name}", name, types)
        return types[name]

    def with_parameters(self, values: Mapping[str, Any]) -> "EnvConfig":
        return replace(self, parameters={**self.parameters, **values}) if values else self

    def why_not_like(self, other: "EnvConfig") -> str | None:
        same = (self.spaces, self.agents, self.goals) == (other.spaces, other.agents, other.goals)
        return None if same else "changes the env's spaces, agents or goals, which must stay"

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(self.kind().statistics)

    @property
    def data_digest(self) -> str | None:
        """A hash of the data that the env has read, if it has any."""
        return None

    @property
    def picture_size(self) -> tuple[int, int]:
        spec = self.kind().spec
        return spec.picture_width, spec.picture_height

    @property
    def agents(self) -> int:
        return self.kind().spec.agents

    @property
    def turn_based(self) -> bool:
        return self.kind().spec.turn_based

    @property
    def num_teams(self) -> int:
        return self.kind().spec.teams

    @property
    def teams(self) -> tuple[int, ...]:
        agents = self.agents
        count = agents if self.turn_based else self.num_teams or agents
        return tuple(agent * count // agents for agent in range(agents))

    @property
    def evaluation_envs(self) -> int:
        return 256

    def kind(self) -> native.EnvKind:
        try:
            return native.EnvKind(self.name, self.parameters, self.library)
        except ValueError as error:
            raise InputError(f"{error}.") from None

    @property
    def spaces(self) -> Spaces:
        spec = self.kind().spec
        shape, choices, controls = tuple(spec.observation_shape), tuple(spec.choices), spec.controls
        if spec.observation_bytes:
            array = Field(shape, "uint8", high=spec.observation_high)
        else:
            array = Field(shape)
        if controls:
            low, high = (spec.control_low,) * controls, (spec.control_high,) * controls
            actions = Actions((controls,), low=low, high=high)
        else:
            actions = Actions((len(choices),) if choices[1:] else (), choices, masked=spec.masked)
        return Spaces(Observations((array,)), actions)

    @property
    def goals(self) -> Goals | None:
        goal, names = self.kind().spec.goal, {f.name for f in fields(Goals)} - {"judge"}
        return Goals(**{name: getattr(goal, name) for name in names}) if goal.size else None

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        spec, ones = self.kind().spec, np.ones(self.spaces.observations.size, np.float32)
        return spec.observation_low * ones, spec.observation_high * ones

    def gymnasium_spaces(self) -> "tuple[Space[Any], Space[Any]]":
        from gymnasium.spaces import Box, Discrete, MultiDiscrete

        spec = self.kind().spec
        dtype = np.uint8 if spec.observation_bytes else np.float32
        observed = Box(spec.observation_low, spec.observation_high, spec.observation_shape, dtype)
        if spec.controls:
            return observed, Box(spec.control_low, spec.control_high, (spec.controls,))
        if len(spec.choices) > 1:
            return observed, MultiDiscrete(spec.choices)
        return observed, Discrete(spec.choices[0])

    def check(self, notice: Callable[[str], None]) -> None:
        if self.kind().ignores_its_mask:
            notice(
                f"{self.name} has a mask(), which is not used, because its Spec does not set "
                "`masked`. Add `.masked = true` to use the mask, or `.masked = false`"
            )

    def memory(self, count: int) -> int:
        return count * (self.kind().state_bytes + 64)  # with its episode totals

    def make(self, count: int, seed: int, first_index: int, pool: native.Pool) -> "NativeEnvs":
        return NativeEnvs(self, count, seed, first_index, pool)


class NativeEnvs:
    """The `Envs` of a native env. The fused backend steps `batch` directly, without Python."""

    idle: Flags | None = None
    unfinished: Flags | None = None

    def __init__(
        self, config: EnvConfig, count: int, seed: int, first_index: int, pool: native.Pool
    ) -> None:
        self.config = config
        self.name = config.name
        self.spaces, self.goals = config.spaces, config.goals
        self.count = count * config.agents
        self.seed = seed
        self.first_index = first_index * config.agents
        self._batch = native.EnvBatch(self._kind(), self.count, seed, self.first_index, pool)
        # Set while the live state is on a GPU. It copies that state back into the CPU's arrays.
        self.copy_from_gpu: Callable[[dict[str, NDArray[Any]]], None] | None = None

    def _kind(self) -> native.EnvKind:
        return self.config.kind()

    @property
    def why_not_on_gpu(self) -> str | None:
        return "it follows a curriculum" if "parameters" in self.state() else None

    @property
    def batch(self) -> native.EnvBatch:
        if copy_from_gpu := self.copy_from_gpu:
            copy_from_gpu(self._batch.state())
            self.copy_from_gpu = None
        return self._batch

    def observe(self, observations: Rows) -> None:
        self.batch.observe(observations)

    def mask(self, legal: Flags) -> None:
        self.batch.mask(legal)

    def to_move(self, agents: NDArray[np.int64]) -> None:
        self.batch.to_move(agents)

    def step(self, *arrays: Rows, **named: Any) -> None:
        self.batch.step(*arrays, **named)

    def take_totals(self) -> dict[str, float]:
        return {} if self.first_episodes_only else self.batch.take_totals()

    @property
    def first_episodes_only(self) -> bool:
        return self._batch.first_episodes_only

    def count_first_episodes(self, worlds: int) -> Callable[[], dict[str, float]]:
        assert worlds * self.config.agents == self.count
        self._batch.first_episodes_only = True
        return lambda: self.batch.take_totals()

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        self.batch.follow(self.config.with_parameters(values).kind())

    def draw(self) -> NDArray[np.uint8]:
        """Returns `[world, y, x, rgb]`."""
        width, height = self.config.picture_size
        pictures = np.zeros((self.count // self.config.agents, height, width, 3), np.uint8)
        self.batch.draw(pictures)
        return pictures

    def state(self) -> dict[str, NDArray[Any]]:
        return self.batch.state()

    def close(self) -> None:
        pass
