"""The config of `env=gym`, `env=envpool` and `env=pettingzoo`."""

import multiprocessing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import cloudpickle
import gymnasium
import numpy as np

from runner.devices.global_state import seeded
from runner.envs.batch import FACTORY, EnvSource, Factory, Floats, Spaces
from runner.envs.goals import Goals
from runner.envs.observations import SpaceError
from runner.envs.python import makers
from runner.envs.python.adapters import Adapter, Maker, SingleEnvAdapter, VectorEnvAdapter
from runner.envs.python.envs import PythonEnv, PythonEnvs
from runner.envs.python.goals import goals_of
from runner.envs.python.host import close_env
from runner.envs.python.metrics import Reduction
from runner.envs.python.multi_agent import ParallelEnvAdapter, TurnBasedEnvAdapter
from runner.envs.python.parameters import value_of, with_values
from runner.envs.python.tracebacks import user_traceback
from runner.envs.python.wrapper_config import Wrapper
from runner.errors import InputError
from runner.extension import native
from runner.ranges import Count, Number, Range


@dataclass(frozen=True)
class PythonEnvConfig:
    """The `EnvSource` of a Python env."""

    name: Literal["gym", "envpool", "pettingzoo"]
    id: str
    kwargs: dict[str, Any]
    wrappers: tuple[Wrapper, ...]
    num_envs: Count
    workers: Literal["auto"] | Annotated[int, Range(0, 1024)]
    timeout: Annotated[float, Range(0.001, 1e6)]
    max_steps: Count | None
    solved_at: Number | None
    factory: Factory | None = field(default=None, metadata={"key": False})
    reductions: dict[str, Reduction] = field(default_factory=dict)
    # The attributes to set in each new env, for a curriculum.
    parameters: Mapping[str, Any] = field(default_factory=dict, metadata={"key": False})
    # Caches what probing found, so that configs that share this dict probe an env only once.
    probes: dict[str, Any] = field(default_factory=dict, compare=False, metadata={"key": False})

    @property
    def label(self) -> str:
        return self.id

    @property
    def evaluation_envs(self) -> int:
        return max(self.num_envs, 32)

    @property
    def agents(self) -> int:
        return self.probed.agents

    @property
    def teams(self) -> tuple[int, ...]:
        return self.probed.teams

    @property
    def turn_based(self) -> bool:
        return self.probed.adapter is TurnBasedEnvAdapter

    @property
    def spaces(self) -> Spaces:
        return self.probed.spaces

    @property
    def goals(self) -> Goals | None:
        return self.probed.goals

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return self.probed.bounds

    def memory(self, count: int) -> int:
        return 0  # not known

    @property
    def metrics(self) -> None:
        return None

    def parameter_type(self, name: str) -> Any:
        """Returns `float` for an attribute that holds one, so that its schedule is not rounded."""
        if (key := repr((self._identity, name))) not in self.probes:
            with seeded(0), user_traceback(self.id, InputError):
                env = self.maker(1)(1, 0)
                try:
                    self.probes[key] = isinstance(value_of(env, name), float | np.floating)
                finally:
                    close_env(env, self.id)
        return float if self.probes[key] else Any

    def with_parameters(self, values: Mapping[str, Any]) -> "PythonEnvConfig":
        return replace(self, parameters={**self.parameters, **values}) if values else self

    def why_not_like(self, other: "PythonEnvConfig") -> str | None:
        same = (self.spaces, self.agents) == (other.spaces, other.agents)
        return None if same else "changes the env's spaces or agents, which must stay"

    def maker(self, threads: int) -> Maker:
        return with_values(self._plain_maker(threads), self.parameters)

    def _plain_maker(self, threads: int) -> Maker:
        if self.factory:
            return makers.from_factory(self.factory, self.kwargs, self.wrappers, self.max_steps)
        if self.id == FACTORY:
            raise InputError(
                "this env came from a function. Pass it again, as env=FUNCTION in Python."
            )
        if self.name == "gym":
            return makers.from_gymnasium(self.id, self.kwargs, self.wrappers, self.max_steps)
        if self.name == "envpool" and not self.wrappers:
            return makers.from_envpool(self.id, self.kwargs, self.max_steps, threads)
        if self.name == "pettingzoo" and not self.max_steps:
            return makers.from_pettingzoo(self.id, self.kwargs, self.wrappers)
        key = "wrappers" if self.name == "envpool" else "max_steps"
        raise InputError(f"env={self.name} takes no env.{key}. Its envs' options go in env.kwargs.")

    @property
    def _identity(self) -> tuple[object, ...]:
        return self.name, self.id, self.kwargs, self.wrappers, self.max_steps, self.parameters

    @cached_property
    def probed(self) -> PythonEnv:
        key = repr(self._identity)
        if key not in self.probes:
            with seeded(0), user_traceback(self.id, InputError):
                self.probes[key] = self._probe()
        probed: PythonEnv = self.probes[key]
        return probed

    def _probe(self) -> PythonEnv:
        """Makes one env, reads its spaces, and checks its first observation against them."""
        make = self.maker(1)
        adapter = _adapter_for(env := make(1, 0))
        try:
            probe = adapter.probe(env)
            goals = goals_of(env, probe.spaces.observations, self.id, make)
            unwrapped = getattr(env, "unwrapped", env)
            made_id = getattr(getattr(unwrapped, "spec", None), "id", None)
            has_time_limit = bool(self.max_steps or _declared_time_limit(env))
        finally:
            notes = tuple(close_env(env, self.id))
        return PythonEnv(
            self.id,
            make,
            adapter,
            probe.spaces,
            probe.bounds,
            probe.teams,
            goals,
            has_time_limit,
            notes,
            spec=gymnasium.registry.get(str(made_id)) if self.factory else None,
            is_mujoco=any(base.__name__ == "MujocoEnv" for base in type(unwrapped).__mro__),
        )

    def check(self, notice: Callable[[str], None]) -> None:
        for note in (*self.probed.notes, *self.spaces.notes()):
            notice(note)
        if self.workers != 0 and (reason := self._why_no_workers()):
            if self.workers != "auto":
                raise InputError(f"env.workers={self.workers} does not work: {reason}. Use 0.")
            if self.name != "envpool":  # EnvPool steps its envs on the run's threads
                notice(f"the envs run in this process: {reason}")

    def _why_no_workers(self) -> str | None:
        if self.probed.adapter is VectorEnvAdapter:
            return "a vector env does its own parallel stepping"
        if multiprocessing.current_process().daemon:
            return "a daemonic process, such as a multiprocessing.Pool's, cannot start workers"
        try:
            cloudpickle.dumps(self.probed)
        except Exception as error:
            return f"the env's factory cannot be sent to a worker ({error})"
        return None

    def _worker_count(self, count: int, threads: int) -> int:
        if self.workers != "auto":
            return min(self.workers, count)
        return 0 if min(threads, count) == 1 or self._why_no_workers() else min(threads, count)

    def one_per_process(self, threads: int) -> bool:
        """Whether training gives each env a process of its own, as some simulators require."""
        processes = max(1, self._worker_count(self.num_envs, threads))
        return processes == self.num_envs and self.probed.adapter is not VectorEnvAdapter

    def beside_training(self, threads: int) -> "PythonEnvConfig":
        """Returns the config for envs that are open at the same time as the training envs."""
        if self.one_per_process(threads) and self.workers == "auto" and not self._why_no_workers():
            return replace(self, workers=self.num_envs)
        return self

    def make(self, count: int, seed: int, first_index: int, pool: native.Pool) -> PythonEnvs:
        env = replace(self.probed, make=self.maker(pool.threads), reductions=self.reductions)
        workers = self._worker_count(count, pool.threads)
        return PythonEnvs(env, count, seed, first_index, workers, self.timeout)


def _adapter_for(env: object) -> type[Adapter]:
    if isinstance(env, gymnasium.vector.VectorEnv):
        return VectorEnvAdapter
    if isinstance(env, gymnasium.Env):
        return SingleEnvAdapter
    if hasattr(env, "possible_agents"):
        return TurnBasedEnvAdapter if hasattr(env, "agent_iter") else ParallelEnvAdapter
    raise SpaceError(
        f"the factory returned a {type(env).__name__}. These work: a gymnasium.Env, a "
        "gymnasium.vector.VectorEnv, and a PettingZoo ParallelEnv or AECEnv"
    )


def worlds_at_once(source: EnvSource, wanted: int, threads: int) -> int:
    """Limits a batch of worlds, so that envs share a process only if they do so in training."""
    if isinstance(source, PythonEnvConfig) and source.one_per_process(threads):
        return min(wanted, source.num_envs)
    return wanted


def _declared_time_limit(env: Any) -> int | None:
    spec = getattr(env, "spec", None)
    return getattr(getattr(spec, "config", spec), "max_episode_steps", None)  # EnvPool's is nested
