"""A batch of Python envs, stepped in this process or in worker processes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from runner.envs.batch import Envs, Flags, Floats, Rows, Spaces, require_finite_rewards
from runner.envs.goals import Goals
from runner.envs.python.adapters import Adapter, AdapterArgs, Maker
from runner.envs.python.buffers import Buffers
from runner.envs.python.host import Host
from runner.envs.python.makers import without_mujoco_deprecations
from runner.envs.python.metrics import InfoMetrics, Reduction, metric_name, totals_of
from runner.envs.python.tracebacks import user_traceback
from runner.envs.python.workers import CONTEXT, Worker
from runner.envs.totals import REPORTED, role_metric

_SECONDS_TO_START = 60  # a worker must first import Python and the env's library
_NO_EPISODES = {"episodes": 0.0, "return": 0.0, "length": 0.0}


@dataclass(frozen=True)
class PythonEnv:
    """How to make an env, and what probing one copy of it found."""

    name: str
    make: Maker
    adapter: type[Adapter]
    spaces: Spaces
    bounds: tuple[Floats, Floats]
    teams: tuple[int, ...]  # of each agent
    goals: Goals | None = None
    has_time_limit: bool = False  # a declared one; the env may also end its episodes by itself
    notes: tuple[str, ...] = ()
    reductions: Mapping[str, Reduction] = field(default_factory=dict)  # by the key in `info`
    spec: Any = None  # of a registered env that a factory makes, which a worker must know too
    is_mujoco: bool = False  # it extends Gymnasium's MujocoEnv

    @property
    def agents(self) -> int:
        return len(self.teams)

    def host(self, worlds: slice, rows: int, worker: bool, memory: Any) -> Host:
        """Returns the host of some worlds. `memory` holds the buffers of all `rows` envs."""
        if self.spec:
            gymnasium.registry.setdefault(self.spec.id, self.spec)
        first, count = worlds.start * self.agents, (worlds.stop - worlds.start) * self.agents
        buffers = Buffers.over(memory, self.spaces, rows).rows(first, count)

        def adapt(make: Maker, seeds: Sequence[int]) -> Adapter:
            metrics = InfoMetrics(self.reductions, first, count)
            return self.adapter(AdapterArgs(make, seeds, self.spaces, buffers, metrics))

        make = partial(without_mujoco_deprecations, self.make) if self.is_mujoco else self.make
        return Host(self.name, make, adapt, worker)


class PythonEnvs:
    """The `Envs` of a Python env. Seeds depend on the world's index, not on the worker count.

    Starting the envs also seeds the global generators of numpy and Python in their process.
    """

    def __init__(
        self,
        env: PythonEnv,
        worlds: int,
        seed: int,
        first_world: int,
        workers: int = 0,
        timeout: float = 0,
    ) -> None:
        self.name, self.spaces, self.goals, self.seed = env.name, env.spaces, env.goals, seed
        self.count, self._agents = worlds * env.agents, env.agents
        self.notes: list[str] = []  # about envs that failed to close, and missing metrics
        self._reductions, self._reported = env.reductions, set[str]()
        self._role_metrics = {i: role_metric(r.name) for r in env.spaces.roles for i in r.indices}
        allocate = partial(CONTEXT.RawArray, "B") if workers else bytearray
        memory = [allocate(size) for size in Buffers.sizes(self.spaces, self.count)]
        self._buffers = Buffers.over(memory, self.spaces, self.count)
        edges = np.linspace(0, worlds, max(1, workers) + 1, dtype=int).tolist()
        self._slices = [slice(*pair) for pair in pairwise(edges)]  # the worlds of each process
        self._host: Host | None = None  # in this process, if there are no workers
        self._workers: list[Worker] = []
        with ExitStack() as undo, user_traceback(self.name):
            for part in self._slices:
                start = partial(env.host, part, self.count, workers > 0)
                if workers:
                    self._workers.append(Worker(self.name, start, memory, timeout))
                else:
                    self._host = start(memory)
                undo.callback(self._close_one, self._host or self._workers[-1])
            self._begin("start", first_world)
            self._undo = undo.pop_all()
        self._first_start = first_world, self._buffers.observations.copy()
        has_idle_steps = (self._host.adapter if self._host else env.adapter).has_idle_steps
        self.idle: Flags | None = self._buffers.idle if has_idle_steps else None
        self.unfinished: Flags | None = self._buffers.unfinished if has_idle_steps else None

    def restart(self, first_world: int, keep: bool) -> None:
        """Starts the episodes of a new batch from `first_world` on, in the same processes.

        With `keep` the envs are reset, and otherwise they are made again. They are also made again
        if a reset does not repeat their first start, since they then remember earlier episodes.
        """
        if keep:
            self._begin("reset", first_world)
            world, observations = self._first_start
            if first_world != world or np.array_equal(observations, self._buffers.observations):
                return
        self._begin("start", first_world)

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        self._ask("set_parameters", [(values,)] * len(self._slices))

    def _begin(self, method: str, first_world: int) -> None:
        self.first_index = first_world * self._agents
        # An episode's length is `_time - _began`. An idle step adds 1 to both.
        self._time, self._began = 0, np.zeros(self.count, np.int64)
        self._returns = np.zeros(self.count)
        self._totals, self._first_episodes = dict(_NO_EPISODES), dict[int, dict[str, float]]()
        for array in vars(self._buffers).values():
            array[...] = 0
        worlds = range(first_world, first_world + self.count // self._agents)
        sequences = (np.random.SeedSequence(self.seed, spawn_key=[world]) for world in worlds)
        # Below 2**30, so that a library may add an index and still have an int32.
        seeds = [int(sequence.generate_state(1)[0] >> 2) for sequence in sequences]
        self._ask(method, [(seeds[part],) for part in self._slices], _SECONDS_TO_START)

    def _ask(
        self, method: str, arguments: Sequence[tuple[Any, ...]], min_seconds: float = 0
    ) -> list[Any]:
        """Calls a method of every host, each with its own arguments."""
        with user_traceback(self.name):
            if self._host:
                return [getattr(self._host, method)(*arguments[0])]
            for worker, own in zip(self._workers, arguments, strict=True):
                worker.ask(method, *own)
            return [worker.wait(min_seconds) for worker in self._workers]

    def observe(self, observations: Rows) -> None:
        observations[...] = self._buffers.observations

    def mask(self, legal: Flags) -> None:
        legal[...] = self._buffers.masks

    def to_move(self, agents: NDArray[np.int64]) -> None:
        self._buffers.to_move.reshape(-1, self._agents).argmax(1, agents)

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
        skipped: Flags | None = None,
    ) -> None:
        buffers = self._buffers
        buffers.skipped[...] = False if skipped is None else skipped.repeat(self._agents)
        buffers.actions[...] = actions
        try:  # a `with` block would cost as much as a third of a small env's step
            if self._host:
                self._host.adapter.step()
            for worker in self._workers:
                worker.step()
            for worker in self._workers:
                worker.wait()
            if not math.isfinite(sum(buffers.rewards.tolist())):
                require_finite_rewards(buffers.rewards)
        except (Exception, SystemExit):
            with user_traceback(self.name):
                raise
        observations[...], rewards[...] = buffers.observations, buffers.rewards
        terminated[...], truncated[...] = buffers.terminated, buffers.truncated
        self._returns += rewards
        self._time += 1
        if self.idle is not None:
            self._began += self.idle
        for row in (terminated | truncated).nonzero()[0].tolist():
            final_observations[row] = buffers.final_observations[row]
            if not buffers.unfinished[row]:
                self._totals["episodes"] += 1
                self._totals["return"] += self._returns.item(row)
                self._totals["length"] += self._time - self._began.item(row)
                if name := self._role_metrics.get(row % self._agents):
                    for key, value in ((name, self._returns.item(row)), (REPORTED + name, 1)):
                        self._totals[key] = self._totals.get(key, 0) + value
                self._returns[row], self._began[row] = 0, self._time

    def take_totals(self) -> dict[str, float]:
        totals, self._totals = self._totals, dict(_NO_EPISODES)
        if not totals["episodes"]:
            return totals
        episodes = [
            each for own in self._ask("take_episodes", [()] * len(self._slices)) for each in own
        ]
        for row, values in episodes:
            self._first_episodes.setdefault(row, values)
            self._reported.update(values)
        return totals | totals_of(episodes, self._reductions)

    def count_first_episodes(self, worlds: int) -> Callable[[], dict[str, float]]:
        self._reported.update(map(metric_name, self._reductions))  # too few episodes to tell

        def totals() -> dict[str, float]:
            own = [item for item in self._first_episodes.items() if item[0] < worlds * self._agents]
            return totals_of(own, self._reductions) | {"episodes": len(own)}

        return totals

    def state(self) -> None:
        return None

    def close(self) -> None:
        self._undo.close()
        for key in self._reductions if self._first_episodes else ():
            if metric_name(key) not in self._reported:
                self.notes.append(
                    f"env.reductions names '{key}', which was never a number in an info"
                )

    def _close_one(self, process: Host | Worker) -> None:
        self.notes += process.close()


@contextmanager
def closing_envs(envs: Envs, notice: Callable[[str], None]) -> Iterator[Envs]:
    """Like `contextlib.closing`, but passes on the notes of Python envs."""
    try:
        yield envs
    finally:
        envs.close()
        for note in dict.fromkeys(envs.notes if isinstance(envs, PythonEnvs) else ()):
            notice(note)
