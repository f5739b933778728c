"""`bench matrix`: every shipped env with its own recipe."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from runner.api import load
from runner.backends.backend import Backend
from runner.bench.machine import REFERENCE_PEAK, Peaks, describe
from runner.bench.measure import Row, env_steps_per_second, temporary_run
from runner.config.recipes import compose_tree
from runner.config.schema import check_run
from runner.devices.cpu import Cores
from runner.envs.batch import EnvSource
from runner.envs.random_play import random_play
from runner.errors import InputError
from runner.extension import native
from runner.notices import unsaid
from runner.runs.config import RunConfig
from runner.runs.evaluation import evaluate
from runner.runs.plan import make_plan
from runner.runs.result import Result

# These are scored in Gymnasium's own env, so that the figure owes nothing to our copy of its rules.
TWINS = {
    "acrobot": "Acrobot-v1",
    "cartpole": "CartPole-v1",
    "mountain_car": "MountainCar-v0",
    "mountain_car_continuous": "MountainCarContinuous-v0",
    "pendulum": "Pendulum-v1",
}
_TWIN_EPISODES = 100
_RANDOM_WORLDS = 256


def shipped_envs() -> list[str]:
    return [name for name in native.env_names() if name != "probe"]


def _config(*words: str) -> RunConfig:
    return check_run(compose_tree(words), unsaid).config


def random_return(source: EnvSource, pool: native.Pool) -> float:
    """Over the first episode of each env, as an evaluation counts."""
    with closing(source.make(_RANDOM_WORLDS, 0, 0, pool)) as envs:
        returns, playing = np.zeros(envs.count), np.ones(envs.count, np.bool_)
        for step in random_play(envs):
            returns += playing * step.rewards
            playing &= ~(step.terminated | step.truncated)
            if not playing.any():
                break
    return float(returns.mean())


def _score(result: Result, config: RunConfig, backend: Backend, seed: int) -> float:
    if (twin := TWINS.get(config.env.label)) is None:
        return float(result.summary["eval_return"])
    source = _config("env=gym", f"env.id={twin}", "env.workers=0", "recipe=none").env
    settings = replace(config.eval, episodes=_TWIN_EPISODES)
    return evaluate(load(result).policy, source, settings, seed, backend, unsaid).mean


def measure_matrix(
    names: Sequence[str], overrides: Sequence[str], seeds: range, progress: Callable[[str], None]
) -> Row:
    if "eval.episodes=0" in overrides:
        raise InputError("bench matrix scores each run, so eval.episodes cannot be 0.")
    words = {name: ("device=cpu", *overrides, f"env={name}") for name in names}
    plans = {name: make_plan(_config(*words[name]), unsaid) for name in names}
    hardware = plans[names[0]].options[0]
    peaks = Peaks([hardware.threads], hardware.instruction_set)
    rows: list[Row] = []
    cores = Cores(hardware.threads, hardware.instruction_set)
    for name, plan in plans.items():
        progress(f"training on {name}")
        config, runs = plan.config, []
        for seed in seeds:
            peaks.measure()
            with temporary_run([*words[name], f"seed={seed}"]) as result:
                score = _score(result, config, Backend("auto", hardware, unsaid), seed)
            kept = ("backend", "steps", "train_seconds", "steps_per_second")
            runs.append({"seed": seed, "score": score} | {key: result.summary[key] for key in kept})
        threshold = config.env.solved_at
        medians = ("steps", "steps_per_second", "train_seconds", "score")
        rows.append(
            {
                "env": name,
                "scored_in": TWINS.get(name, name),
                "env_steps_per_second": max(
                    env_steps_per_second(config.env, cores) for _ in range(3)
                ),
                **{key: statistics.median(run[key] for run in runs) for key in medians},
                "random_score": random_return(config.env, cores.pool),
                "threshold": threshold,
                "solved": sum(threshold is not None and run["score"] >= threshold for run in runs),
                "runs": runs,
            }
        )
    for row in rows:
        row["scaled_seconds"] = row["train_seconds"] * peaks.best[hardware.threads] / REFERENCE_PEAK
    return describe(peaks) | {"overrides": [*overrides], "matrix": rows}
