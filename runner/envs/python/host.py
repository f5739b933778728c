"""Makes, seeds, resets and closes the envs of one process, be it a worker or the run's own."""

import random
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from runner.envs.python.adapters import Adapter, Maker
from runner.envs.python.metrics import Episode
from runner.envs.python.parameters import set_at_next_reset
from runner.envs.python.tracebacks import user_traceback
from runner.errors import EnvError, first_line

_SEVERAL_ENVS = (
    "The env was made once without this error, and now shares a process with other copies. If a "
    "process can hold only one, set env.workers to the same number as env.num_envs."
)
_open_envs = 0  # of all hosts in this process


def close_env(env: Any, name: str) -> list[str]:
    """Returns a note if the env's `close` raises, since the work with the env is done by then."""
    try:
        env.close()
    except (Exception, SystemExit) as error:
        return [f"close() of the env {name} raised {first_line(error)}"]
    return []


class Host:
    """`adapt` builds an adapter on this process's rows of the buffers, and resets its envs."""

    adapter: Adapter

    def __init__(
        self, name: str, make: Maker, adapt: Callable[[Maker, Sequence[int]], Adapter], worker: bool
    ) -> None:
        self._name, self._make, self._adapt, self._worker = name, make, adapt, worker
        self._envs: list[Any] = []
        self._notes: list[str] = []

    def start(self, seeds: Sequence[int]) -> None:
        """Makes new envs in place of any earlier ones."""

        def make(count: int, seed: int) -> Any:
            global _open_envs
            self._seed_global_generators(seed)
            self._envs.append(env := self._make(count, seed))
            _open_envs += 1
            self._seed_global_generators(seeds[0])  # as in `reset`
            return env

        self.close()
        others = _open_envs
        try:
            with user_traceback(self._name):
                self.adapter = self._adapt(make, seeds)
        except EnvError as error:
            if error.__cause__ and (others or (self._envs and len(seeds) > 1)):
                raise EnvError(f"{error}\n{_SEVERAL_ENVS}") from error.__cause__
            raise

    def reset(self, seeds: Sequence[int]) -> None:
        """Starts new episodes in the same envs."""
        if hasattr(self._envs[0], "async_reset"):  # EnvPool takes a seed only when it is made
            self.start(seeds)
        else:
            kept = iter(self._envs)
            self._seed_global_generators(seeds[0])
            self.adapter = self._adapt(lambda count, seed: next(kept), seeds)

    def take_episodes(self) -> list[Episode]:
        return self.adapter.metrics.take()

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        for env in self._envs:
            set_at_next_reset(env, values)

    def close(self) -> list[str]:
        """Closes every env. Returns the notes about all that have failed to close so far."""
        global _open_envs
        while self._envs:
            _open_envs -= 1
            notes = close_env(self._envs.pop(0), self._name)
            self._notes += [note for note in notes if note not in self._notes]
        return self._notes

    def _seed_global_generators(self, seed: int) -> None:
        """In the run's own process, `seeded` gives the caller's generators back."""
        random.seed(seed)
        np.random.seed(seed)
        if self._worker and (torch := sys.modules.get("torch")):  # the run has seeded its own
            torch.manual_seed(seed)
