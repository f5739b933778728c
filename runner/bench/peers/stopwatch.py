"""Times any learner until its greedy score first reaches a threshold."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from runner.api import make_vec

Act = Callable[[Any], Any]  # from `[env, feature]` observations to their actions

MAX_SECONDS = 120
_EPISODES = 64
_FIRST_SCORING, _GROWTH = 1000, 1.1


class Stopwatch:
    """Scores a learner on fixed episodes whenever its step count has grown by a tenth.

    The clock starts at construction, and stops during scoring.
    """

    def __init__(self, env: str, threshold: float) -> None:
        self._env, self._threshold, self._due = env, threshold, float(_FIRST_SCORING)
        self.result: dict[str, Any] = {"seconds": 0.0, "steps": 0, "reached": False}
        self._start, self._paused = time.perf_counter(), 0.0

    def is_over(self, act: Act, steps: int, clock: float | None = None, last: bool = False) -> bool:
        """`clock` is the learner's own count of seconds, if it has one, including our pauses."""
        now = time.perf_counter()
        seconds = (now - self._start if clock is None else clock) - self._paused
        last |= seconds > MAX_SECONDS
        if steps < self._due and not last:
            return False
        self._due = _GROWTH * steps
        reached = self._score(act) >= self._threshold
        self.result = {"seconds": seconds, "steps": steps, "reached": reached}
        self._paused += time.perf_counter() - now
        return reached or last

    def _score(self, act: Act) -> float:
        envs = make_vec(self._env, _EPISODES, seed=2**31, threads=1)
        returns, playing = np.zeros(_EPISODES), np.ones(_EPISODES, bool)
        observations, _ = envs.reset()
        while playing.any():
            observations, rewards, terminated, truncated, _ = envs.step(act(observations))
            returns += playing * rewards
            playing &= ~(terminated | truncated)
        return float(returns.mean())
