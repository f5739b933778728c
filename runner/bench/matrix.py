"""`bench matrix`: trains and scores every shipped recipe that has a threshold."""

import statistics
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from runner.api import load
from runner.backends.backend import Backend
from runner.bench.measure import Row, config_of, env_steps_per_second, pick, progress, temporary_run
from runner.bench.peak import Peaks
from runner.config.groups import group_options
from runner.devices.cpu import Cores
from runner.envs.batch import EnvSource
from runner.envs.random_play import random_play
from runner.errors import InputError
from runner.extension import native
from runner.notices import ignore_note
from runner.training.evaluation import evaluate
from runner.training.preflight import make_plan
from runner.training.result import Result
from runner.training.run_config import RunConfig

# These are scored in Gymnasium's own env, so that the score does not depend on our port.
GYMNASIUM_IDS = {
    "acrobot": "Acrobot-v1",
    "cartpole": "CartPole-v1",
    "mountain_car": "MountainCar-v0",
    "mountain_car_continuous": "MountainCarContinuous-v0",
    "pendulum": "Pendulum-v1",
}
# The tests, `bench published` and `bench games` measure these.
_MEASURED_ELSEWHERE = ("probe", "minatar_", "envpool", "pettingzoo")
_GYMNASIUM_EPISODES = 100
_RANDOM_WORLDS = 256


def shipped_recipes() -> dict[str, list[str]]:
    """Maps each recipe to its overrides. A recipe may be named after its algorithm."""
    options, found = group_options(), {}
    for recipe in options["recipe"]:
        env, *gymnasium_id, name = recipe.split("/") if "/" in recipe else ("", "")
        if env in options["env"] and not env.startswith(_MEASURED_ELSEWHERE):
            algo = [f"algo={name}"] if name in options["algo"] else []
            ids = [f"env.id={each}" for each in gymnasium_id]
            found[recipe] = [f"env={env}", *ids, *algo, f"recipe={recipe}"]
    return found


def random_return(source: EnvSource, pool: native.Pool) -> float:
    """Returns the mean over the first episode of each env, as an evaluation does."""
    with closing(source.make(_RANDOM_WORLDS, 0, 0, pool)) as envs:
        returns, playing = np.zeros(envs.count), np.ones(envs.count, np.bool_)
        for step in random_play(envs):
            returns += playing * step.rewards
            playing &= ~(step.terminated | step.truncated)
            if not playing.any():
                break
    return float(returns.mean())


def _score(result: Result, config: RunConfig, backend: Backend, seed: int) -> float:
    if (gymnasium_env := GYMNASIUM_IDS.get(config.env.label)) is None:
        return float(result.summary["eval_return"])
    source = config_of("env=gym", f"env.id={gymnasium_env}", "env.workers=0", "recipe=none").env
    settings = replace(config.eval, episodes=_GYMNASIUM_EPISODES)
    return evaluate(load(result).policy, source, settings, seed, backend, ignore_note).mean


def measure_matrix(names: Sequence[str], overrides: Sequence[str], seeds: range) -> Row:
    recipes, plans = shipped_recipes(), {}
    words = {name: ("device=cpu", *overrides, *recipes[name]) for name in names}
    for name in names:
        try:
            plans[name] = make_plan(config_of(*words[name]), ignore_note)
        except InputError as error:
            if not name.startswith("gym/") or len(names) == 1:
                raise
            progress(f"{name} is left out: {error}")  # its env needs a package of its own
    if any(p.config.env.solved_at is None or not p.config.eval.episodes for p in plans.values()):
        raise InputError("bench matrix needs eval.episodes and env.solved_at to score each run.")
    hardware = next(iter(plans.values())).options[0]
    peaks = Peaks([hardware.threads], hardware.instruction_set)
    rows: list[Row] = []
    cores = Cores(hardware.threads, hardware.instruction_set)
    for name, plan in plans.items():
        progress(f"training {name}")
        config, runs = plan.config, []
        for seed in seeds:
            peaks.measure()
            with temporary_run([*words[name], f"seed={seed}"]) as result:
                score = _score(result, config, Backend("auto", hardware, ignore_note), seed)
            kept = pick(result.summary, "backend", "steps", "train_seconds", "steps_per_second")
            runs.append({"seed": seed, "score": score} | kept)
        assert config.env.solved_at is not None
        env_rate = max(env_steps_per_second(config.env, cores) for _ in range(3))
        medians = ("steps", "steps_per_second", "train_seconds", "score")
        rows.append(
            {
                "recipe": name,
                "scored_in": GYMNASIUM_IDS.get(config.env.label, config.env.label),
                "env_steps_per_second": env_rate,
                **{key: statistics.median(run[key] for run in runs) for key in medians},
                "random_score": random_return(config.env, cores.pool),
                "threshold": config.env.solved_at,
                "solved": sum(run["score"] >= config.env.solved_at for run in runs),
                "runs": runs,
            }
        )
    for row in rows:
        row["scaled_seconds"] = peaks.scaled(row["train_seconds"])
    return peaks.header() | {"overrides": [*overrides], "matrix": rows}
