"""DQN and SAC beside Stable-Baselines3's: seconds of training until a threshold is reached.

Both sides are scored alike, at fifty even points of their run: greedily, on the same episodes of
the native env. The clock stands still meanwhile.
"""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from runner.api import make_vec
from runner.bench.matrix import TWINS
from runner.bench.measure import Row, temporary_run
from runner.devices.cpu import torch_threads
from runner.policies.policy import Policy
from runner.runs.agent import Agent

_EPISODES, _POINTS = 64, 50


@dataclass(frozen=True)
class Race:
    env: str
    algo: str
    threshold: float
    zoo_steps: int
    zoo: dict[str, Any]  # RL Baselines3 Zoo's settings


def _dqn(*values: float) -> dict[str, Any]:
    names = (
        "learning_rate batch_size buffer_size learning_starts gamma target_update_interval "
        "train_freq gradient_steps exploration_fraction exploration_final_eps"
    )
    return dict(zip(names.split(), values, strict=True)) | {
        "policy_kwargs": {"net_arch": [256, 256]}
    }


RACES = (
    Race(
        "cartpole",
        "dqn",
        475,
        50_000,
        _dqn(2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    ),
    Race(
        "acrobot", "dqn", -100, 100_000, _dqn(6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1)
    ),
    Race(
        "mountain_car",
        "dqn",
        -120,
        120_000,
        _dqn(4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07),
    ),
    Race("pendulum", "sac", -200, 20_000, {"learning_rate": 1e-3}),
)


class _Referee:
    def __init__(self, race: Race) -> None:
        self._race, self.result = race, {"seconds": 0.0, "steps": 0, "reached": False}
        self._start, self._paused = time.perf_counter(), 0.0

    def look(self, act: Callable[[Any], Any], steps: int, seconds: float | None = None) -> bool:
        now = time.perf_counter()
        envs = make_vec(self._race.env, _EPISODES, seed=2**31, threads=1)
        returns, playing, seen = np.zeros(_EPISODES), np.ones(_EPISODES, bool), envs.reset()[0]
        while playing.any():
            seen, rewards, terminated, truncated, _ = envs.step(act(seen))
            returns += playing * rewards
            playing &= ~(terminated | truncated)
        reached = bool(returns.mean() >= self._race.threshold)
        seconds = now - self._start - self._paused if seconds is None else seconds
        self.result = {"seconds": seconds, "steps": steps, "reached": reached}
        self._paused += time.perf_counter() - now
        return reached


def _ours(race: Race, seed: int, env: list[str]) -> Row:
    referee, before = _Referee(race), [0.0]

    def look(record: dict[str, float], policy: Policy) -> bool:
        start = time.perf_counter()
        agent = Agent(policy, race.env, greedy=True, seed=0)
        reached = referee.look(agent.act, int(record["step"]), record["seconds"] - before[0])
        before[0] += time.perf_counter() - start
        return reached

    words = [f"algo={race.algo}", f"recipe={race.env}/{race.algo}", f"seed={seed}", "device=cpu"]
    with temporary_run([*env, *words, "eval.episodes=0"], look):
        return referee.result


def _theirs(race: Race, seed: int) -> Row:
    kind = getattr(importlib.import_module("stable_baselines3"), race.algo.upper())
    model = kind("MlpPolicy", TWINS[race.env], seed=seed, device="cpu", **race.zoo)
    predict, referee = partial(model.predict, deterministic=True), _Referee(race)

    def going_on(*_: Any) -> bool:
        due = model.num_timesteps % (race.zoo_steps // _POINTS) == 0
        return not (due and referee.look(lambda seen: predict(seen)[0], model.num_timesteps))

    with torch_threads(1):  # more threads slow a network this small
        model.learn(race.zoo_steps, going_on)
    return referee.result


def run_race(race: Race, seed: int) -> Row:
    """Ours trains twice: on the native env, and on Gymnasium's, as theirs does."""
    return {
        "env": race.env,
        "algo": race.algo,
        "seed": seed,
        "native": _ours(race, seed, [f"env={race.env}"]),
        "gymnasium": _ours(race, seed, ["env=gym", f"env.id={TWINS[race.env]}", "env.workers=0"]),
        "stable_baselines3": _theirs(race, seed),
    }
