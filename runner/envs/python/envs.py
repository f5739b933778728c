"""A batch of envs behind any adapter, in this process or in workers."""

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
from runner.envs.python.blame import blaming
from runner.envs.python.board import Board
from runner.envs.python.workers import CONTEXT, Worker

_SECONDS_TO_START = 60  # at least: a worker has Python and the env's library to load


@dataclass(frozen=True)
class PythonEnv:
    """An env, and what one copy of it has shown."""

    name: str
    make: Maker
    adapter: type[Adapter]
    spaces: Spaces
    agents: int
    goals: Goals | None = None

    def start(self, seeds: Sequence[int], first: int, rows: int, memory: Any) -> Adapter:
        """The worlds from `first`, on their part of a board of `rows`."""
        board = Board.over(memory, self.spaces, rows).rows(
            first * self.agents, len(seeds) * self.agents
        )
        return self.adapter(self.make, seeds, self.spaces, board)


class PythonEnvs:
    """Meets `Envs`. A world's seed follows from its index, so the workers change no result."""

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
        size = Board.size(self.spaces, self.count)
        memory = CONTEXT.RawArray("B", size) if workers else bytearray(size)
        self._board = Board.over(memory, self.spaces, self.count)
        self._sums = np.zeros((2, self.count))  # each episode's return and length so far
        self._totals = np.zeros(3)
        self._own: Adapter | None = None
        self._workers: list[Worker] = []
        with ExitStack() as undo, blaming(self.name):
            if not workers:
                self._own = undo.enter_context(closing(env.start(seeds, 0, self.count, memory)))
            for first, end in pairwise(np.linspace(0, worlds, workers + 1, dtype=int).tolist()):
                start = partial(env.start, seeds[first:end], first, self.count)
                self._workers.append(
                    undo.enter_context(closing(Worker(self.name, start, memory, timeout)))
                )
            for worker in self._workers:
                worker.wait(_SECONDS_TO_START)
            self._undo = undo.pop_all()
        idles = (self._own or env.adapter).idles
        self.idle: Flags | None = self._board.idle if idles else None
        self.unfinished: Flags | None = self._board.unfinished if idles else None

    def observe(self, observations: Rows) -> None:
        observations[...] = self._board.observations

    def mask(self, legal: Flags) -> None:
        legal[...] = self._board.masks

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
    ) -> None:
        board = self._board
        board.actions[...] = actions
        with blaming(self.name):
            if self._own:
                self._own.step()
            for worker in self._workers:
                worker.step()
            for worker in self._workers:
                worker.wait()
            require_finite_rewards(board.rewards)
        observations[...], rewards[...] = board.observations, board.rewards
        terminated[...], truncated[...] = board.terminated, board.truncated
        self._sums[0] += rewards
        self._sums[1] += ~board.idle
        if len(ended := np.flatnonzero(terminated | truncated)):
            final_observations[ended] = board.final_observations[ended]
            ended = ended[~board.unfinished[ended]]
            self._totals += (len(ended), *self._sums[:, ended].sum(1))
            self._sums[:, ended] = 0

    def take_totals(self) -> dict[str, float]:
        totals, self._totals = self._totals, np.zeros(3)
        return dict(zip(("episodes", "return", "length"), totals.tolist(), strict=True))

    def state(self) -> None:
        return None

    def close(self) -> None:
        with blaming(self.name):
            self._undo.close()
