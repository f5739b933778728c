"""A batch of Python envs, stepped in this process or in worker processes."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from runner.envs.batch import Flags, Floats, Rows, Spaces, require_finite_rewards
from runner.envs.goals import Goals
from runner.envs.python.adapters import Adapter, Maker
from runner.envs.python.buffers import Buffers
from runner.envs.python.tracebacks import user_traceback
from runner.envs.python.workers import CONTEXT, Worker

_SECONDS_TO_START = 60  # a worker must first import Python and the env's library


@dataclass(frozen=True)
class PythonEnv:
    """How to make an env, and what probing one copy of it found."""

    name: str
    make: Maker
    adapter: type[Adapter]
    spaces: Spaces
    bounds: tuple[Floats, Floats]
    agents: int
    goals: Goals | None = None

    def start(self, seeds: Sequence[int], first: int, rows: int, memory: Any) -> Adapter:
        """Starts the worlds from `first` on. `memory` holds the buffers of all `rows` envs."""
        whole = Buffers.over(memory, self.spaces, rows)
        own = whole.rows(first * self.agents, len(seeds) * self.agents)
        return self.adapter(self.make, seeds, self.spaces, own)


class PythonEnvs:
    """The `Envs` of a Python env. Seeds depend on the world's index, not on the worker count."""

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
        self.count, self.first_index = worlds * env.agents, first_world * env.agents
        # Below 2**30, so that a library may add an index and still have an int32.
        sequences = (
            np.random.SeedSequence(seed, spawn_key=[first_world + i]) for i in range(worlds)
        )
        seeds = [int(sequence.generate_state(1)[0] >> 2) for sequence in sequences]
        allocate = partial(CONTEXT.RawArray, "B") if workers else bytearray
        memory = [allocate(size) for size in Buffers.sizes(self.spaces, self.count)]
        self._buffers = Buffers.over(memory, self.spaces, self.count)
        self._sums = np.zeros((2, self.count))  # each episode's return and length so far
        self._totals = np.zeros(3)
        self._own: Adapter | None = None
        self._workers: list[Worker] = []
        with ExitStack() as undo, user_traceback(self.name):
            if not workers:
                self._own = undo.enter_context(closing(env.start(seeds, 0, self.count, memory)))
            for first, end in pairwise(np.linspace(0, worlds, workers + 1, dtype=int).tolist()):
                start = partial(env.start, seeds[first:end], first, self.count)
                worker = Worker(self.name, start, memory, timeout)
                self._workers.append(undo.enter_context(closing(worker)))
            for worker in self._workers:
                worker.wait(_SECONDS_TO_START)
            self._undo = undo.pop_all()
        has_idle_steps = (self._own or env.adapter).has_idle_steps
        self.idle: Flags | None = self._buffers.idle if has_idle_steps else None
        self.unfinished: Flags | None = self._buffers.unfinished if has_idle_steps else None

    def observe(self, observations: Rows) -> None:
        observations[...] = self._buffers.observations

    def mask(self, legal: Flags) -> None:
        legal[...] = self._buffers.masks

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
    ) -> None:
        buffers = self._buffers
        buffers.actions[...] = actions
        with user_traceback(self.name):
            if self._own:
                self._own.step()
            for worker in self._workers:
                worker.step()
            for worker in self._workers:
                worker.wait()
            require_finite_rewards(buffers.rewards)
        observations[...], rewards[...] = buffers.observations, buffers.rewards
        terminated[...], truncated[...] = buffers.terminated, buffers.truncated
        self._sums[0] += rewards
        self._sums[1] += ~buffers.idle
        if len(ended := np.flatnonzero(terminated | truncated)):
            final_observations[ended] = buffers.final_observations[ended]
            ended = ended[~buffers.unfinished[ended]]
            self._totals += (len(ended), *self._sums[:, ended].sum(1))
            self._sums[:, ended] = 0

    def take_totals(self) -> dict[str, float]:
        totals, self._totals = self._totals, np.zeros(3)
        return dict(zip(("episodes", "return", "length"), totals.tolist(), strict=True))

    def state(self) -> None:
        return None

    def close(self) -> None:
        with user_traceback(self.name):
            self._undo.close()
