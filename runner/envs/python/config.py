"""The config of `env=gym`, `env=envpool` and `env=pettingzoo`."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import cloudpickle
import numpy as np

from runner.envs.batch import FACTORY, Factory, Floats, Spaces
from runner.envs.goals import Goals
from runner.envs.observations import MisfitError
from runner.envs.python import makers
from runner.envs.python.adapters import Maker, Vector, adapter_for
from runner.envs.python.blame import blaming
from runner.envs.python.envs import PythonEnv, PythonEnvs
from runner.envs.python.goals import goals_of
from runner.envs.python.spaces import actions_of, bounds_of, observations_of
from runner.envs.python.wrapper_config import Wrapper
from runner.errors import InputError
from runner.extension import native
from runner.ranges import Count, Number, Range


def _require_another(env: Any, make: Maker) -> None:
    with closing(make(1, 0)) as other:
        if getattr(other, "unwrapped", other) is getattr(env, "unwrapped", env):
            raise MisfitError("the factory returns one object each time. It must make a new env")


@dataclass(frozen=True)
class PythonEnvConfig:
    """Meets `EnvSource`."""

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
    # What probing has found out, by env. Configs that share this dict make each env only once.
    probes: dict[str, Any] = field(default_factory=dict, compare=False, metadata={"key": False})

    @property
    def label(self) -> str:
        return self.id

    @property
    def evaluation_envs(self) -> int:
        return max(self.num_envs, 32)

    @property
    def agents(self) -> int:
        return self._seen[0].agents

    @property
    def spaces(self) -> Spaces:
        return self._seen[0].spaces

    @property
    def goals(self) -> Goals | None:
        return self._seen[0].goals

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return self._seen[1]

    def memory(self, count: int) -> int:
        return 0  # not known

    def maker(self, threads: int) -> Maker:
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

    @cached_property
    def _seen(self) -> tuple[PythonEnv, tuple[Floats, Floats]]:
        key = repr((self.name, self.id, self.kwargs, self.wrappers, self.max_steps))
        if key not in self.probes:
            self.probes[key] = self._probe()
        found: tuple[PythonEnv, tuple[Floats, Floats]] = self.probes[key]
        return found

    def _probe(self) -> tuple[PythonEnv, tuple[Floats, Floats]]:
        with blaming(self.id, InputError):
            make = self.maker(1)
            adapter = adapter_for(env := make(1, 0))
            with closing(env):
                glimpse = adapter.glimpse(env)
                observations = observations_of(glimpse.observation_space)
                goals = goals_of(env, observations, self.id, make)
                if self.name != "envpool":
                    _require_another(env, make)
            spaces = Spaces(
                observations, actions_of(glimpse.action_space, glimpse.mask is not None)
            )
            hosted = PythonEnv(self.id, make, adapter, spaces, glimpse.agents, goals)
            spaces.observations.write(
                glimpse.observation,
                np.empty((*glimpse.batch, observations.size), observations.dtype),
            )
            if spaces.actions.masked:
                spaces.actions.write_mask(
                    glimpse.mask, np.empty((*glimpse.batch, spaces.actions.mask_size), np.bool_)
                )
        return hosted, bounds_of(glimpse.observation_space, observations)

    def check(self, notice: Callable[[str], None]) -> None:
        if self.workers != 0 and (reason := self._why_no_workers()):
            if self.workers != "auto":
                raise InputError(f"env.workers={self.workers} does not work: {reason}. Use 0.")
            if self.name != "envpool":  # which steps its envs on the run's threads
                notice(f"the envs run in this process: {reason}")

    def _why_no_workers(self) -> str | None:
        if self._seen[0].adapter is Vector:
            return "a vector env shares out its own work"
        try:
            cloudpickle.dumps(self._seen[0])
        except Exception as error:
            return f"what makes the env cannot be sent to a worker ({error})"
        return None

    def make(self, count: int, seed: int, first_index: int, pool: native.Pool) -> PythonEnvs:
        workers = self.workers
        if workers == "auto":
            workers = 0 if min(pool.threads, count) == 1 or self._why_no_workers() else pool.threads
        env = replace(self._seen[0], make=self.maker(pool.threads))
        return PythonEnvs(env, count, seed, first_index, min(workers, count), self.timeout)
