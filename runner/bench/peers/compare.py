"""Compares runner with the other libraries that are installed, on the same cores."""

import importlib
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.bench.measure import (
    Row,
    config_of,
    env_steps_per_second,
    installed,
    progress,
    temporary_run,
)
from runner.bench.peak import REFERENCE_PEAK, Peaks
from runner.bench.peers.catching_up import RACES, run_catching_up
from runner.bench.peers.defaults import SET_ASIDE, compare_defaults
from runner.bench.peers.learners import LEARNERS
from runner.bench.peers.races import run_races
from runner.bench.peers.replay import sampling_times, storage_sizes
from runner.devices.cpu import Cores, torch_threads

_LANDER, _LANDED, _EPISODES = "LunarLander-v3", 200, 100
# RL Baselines3 Zoo's settings for it, with 16 envs and 1M steps.
_ZOO = {
    "n_steps": 1024,
    "batch_size": 64,
    "gae_lambda": 0.98,
    "gamma": 0.999,
    "n_epochs": 4,
    "ent_coef": 0.01,
}
_BATCHES = (256, 4096, 32768)


def _our_landing(seed: int) -> Row:
    """Trains until the mean return of the latest 100 training episodes is 200."""
    returns: deque[float] = deque(maxlen=_EPISODES)

    def landed(record: dict[str, float], _: object) -> bool:
        returns.extend([record.get("episode_return", 0)] * int(record["episodes"]))
        return len(returns) == _EPISODES and bool(np.mean(returns) >= _LANDED)

    words = ["env=gym", f"env.id={_LANDER}", "device=cpu", "log.interval=1", "eval.episodes=0"]
    start = time.perf_counter()  # so that starting the workers counts
    with temporary_run([*words, f"seed={seed}"], landed) as result:
        seconds = time.perf_counter() - start
    reached = landed({"episodes": 0}, None)
    return {"seconds": seconds, "steps": result.summary["steps"], "reached": reached}


def _their_landing(seed: int) -> Row:
    sb3 = importlib.import_module("stable_baselines3")
    env_util = importlib.import_module("stable_baselines3.common.env_util")
    envs = env_util.make_vec_env(_LANDER, 16, seed)
    model = sb3.PPO("MlpPolicy", envs, seed=seed, device="cpu", stats_window_size=_EPISODES, **_ZOO)

    def flying(*_: Any) -> bool:
        returns = [episode["r"] for episode in model.ep_info_buffer]
        return len(returns) < _EPISODES or sum(returns) < _LANDED * _EPISODES

    with torch_threads(1):  # more threads slow a network this small
        start = time.perf_counter()
        model.learn(1_000_000, flying)
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "steps": model.num_timesteps, "reached": not flying()}


def _their_cartpole(count: int, cores: Cores) -> float:
    """Uses EnvPool's own API, so that our adapter does not slow it down."""
    envs = importlib.import_module("envpool").make_gymnasium(
        "CartPole-v1", num_envs=count, num_threads=cores.threads
    )
    actions = np.random.default_rng(0).integers(2, size=(2**19 // count, count), dtype=np.int32)
    envs.reset()
    start = time.perf_counter()
    for row in actions:
        envs.step(row)
    return actions.size / (time.perf_counter() - start)


def _stepping(count: int, cores: Cores) -> Row:
    source = config_of("env=cartpole", f"env.num_envs={count}").env
    ours = max(env_steps_per_second(source, cores) for _ in range(3))
    theirs = max(_their_cartpole(count, cores) for _ in range(3))
    return {"num_envs": count, "runner": ours, "envpool": theirs}


def measure_peers(sections: Sequence[str], seeds: range) -> Row:
    peaks = Peaks.of_all_cores()
    cores = Cores(max(peaks.best), peaks.instruction_set)
    measured: dict[str, list[Row]] = {}
    if "stepping" in sections and installed("envpool"):
        progress("stepping CartPole")
        measured["stepping"] = [_stepping(count, cores) for count in _BATCHES]
    if "replay" in sections:
        progress("sampling from replay")
        measured["storage"] = storage_sizes()
        measured["sampling"] = sampling_times(installed("cpprb"))
    if "races" in sections and (libraries := [name for name in LEARNERS if installed(name)]):
        progress("training on the classic tasks, which takes some minutes for each seed")
        measured["races"] = run_races(libraries, seeds, cores.threads)
    if "landing" in sections and installed("stable_baselines3") and installed("Box2D"):
        progress(f"training on {_LANDER}, which takes a quarter of an hour for each seed")
        measured["landing"] = [
            {"seed": seed, "runner": _our_landing(seed), "stable_baselines3": _their_landing(seed)}
            for seed in seeds
        ]
    if "defaults" in sections and installed("stable_baselines3"):
        progress("training with the defaults, which takes twenty minutes of one core for each seed")
        tasks = [task for task in SET_ASIDE if installed(task.needs)]
        measured["defaults"] = compare_defaults(tasks, seeds, cores.threads)
    for section, needs in (("mujoco", ("sbx", "mujoco")), ("minatar", ("rejax",))):
        if section in sections and all(map(installed, needs)):
            peaks.measure()
            scale = peaks.best[cores.threads] / REFERENCE_PEAK
            measured[section] = run_catching_up(RACES[section], seeds, scale, cores.threads)
    peaks.measure()
    return peaks.header() | measured
