"""Other libraries' learners, each with the settings that its authors give for the task.

Each runs in its own process, because RLtools cannot use MKL once torch is loaded. Each uses one
thread, because more threads slow such small networks down.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np

from runner.bench.peers.stopwatch import Stopwatch


@dataclass(frozen=True)
class Task:
    env: str  # the C++ env
    gymnasium_id: str
    algo: str
    threshold: float


def _zoo_dqn(*values: float) -> dict[str, Any]:
    names = (
        "steps learning_rate batch_size buffer_size learning_starts gamma target_update_interval "
        "train_freq gradient_steps exploration_fraction exploration_final_eps"
    )
    layers = {"policy_kwargs": {"net_arch": [256, 256]}}
    return dict(zip(names.split(), values, strict=True)) | layers


def _zoo_ppo(*values: float, **others: object) -> dict[str, Any]:
    names = "steps envs n_steps gamma gae_lambda n_epochs"
    return dict(zip(names.split(), values, strict=True)) | others


def _linear_decay(start: float) -> Callable[[float], float]:
    return lambda left: left * start


# The settings of RL Baselines3 Zoo.
ZOO = {
    ("cartpole", "ppo"): _zoo_ppo(
        *(100_000, 8, 32, 0.98, 0.8, 20),
        batch_size=256,
        learning_rate=_linear_decay(1e-3),
        clip_range=_linear_decay(0.2),
    ),
    ("cartpole", "dqn"): _zoo_dqn(
        50_000, 2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04
    ),
    ("acrobot", "ppo"): _zoo_ppo(1_000_000, 16, 256, 0.99, 0.94, 4, normalise=True),
    ("acrobot", "dqn"): _zoo_dqn(100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
    ("mountain_car", "ppo"): _zoo_ppo(1_000_000, 16, 16, 0.99, 0.98, 4, normalise=True),
    ("mountain_car", "dqn"): _zoo_dqn(
        120_000, 4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07
    ),
    ("mountain_car_continuous", "ppo"): _zoo_ppo(
        *(20_000, 1, 8, 0.9999, 0.9, 10),
        normalise=True,
        batch_size=256,
        learning_rate=7.77e-5,
        ent_coef=0.00429,
        clip_range=0.1,
        max_grad_norm=5,
        vf_coef=0.19,
        use_sde=True,
        policy_kwargs={"log_std_init": -3.29, "ortho_init": False},
    ),
    ("pendulum", "ppo"): _zoo_ppo(
        100_000, 4, 1024, 0.9, 0.95, 10, learning_rate=1e-3, use_sde=True, sde_sample_freq=4
    ),
    ("pendulum", "sac"): {"steps": 20_000, "learning_rate": 1e-3},
}

# The settings of RLtools' Pendulum examples, and the env steps in one call of its `step`.
RLTOOLS: dict[tuple[str, str], tuple[dict[str, float], int]] = {
    ("pendulum", "ppo"): (
        {
            "ACTION_ENTROPY_COEFFICIENT": 0.0,
            "N_EPOCHS": 2,
            "GAMMA": 0.9,
            "BATCH_SIZE": 256,
            "ON_POLICY_RUNNER_STEPS_PER_ENV": 1024,
            "N_ENVIRONMENTS": 4,
            "STEP_LIMIT": 74,
        },
        4 * 1024,
    ),
    ("pendulum", "sac"): ({}, 1),
}


def _stable_baselines3(task: Task, seeds: Sequence[int]) -> Iterator[Stopwatch]:
    library = import_module("stable_baselines3")
    make_envs = import_module("stable_baselines3.common.env_util").make_vec_env
    normalised = import_module("stable_baselines3.common.vec_env").VecNormalize

    def race(seed: int) -> Stopwatch:
        settings = dict(ZOO[task.env, task.algo])
        steps, envs = settings.pop("steps"), make_envs(task.gymnasium_id, settings.pop("envs", 1))
        if normalise := settings.pop("normalise", False):
            envs = normalised(envs, gamma=settings["gamma"])
        kind = getattr(library, task.algo.upper())
        model = kind("MlpPolicy", envs, seed=seed, device="cpu", **settings)

        def act(observations: Any) -> Any:
            observations = envs.normalize_obs(observations) if normalise else observations
            return model.predict(observations, deterministic=True)[0]

        def keep_training(*_: object) -> bool:
            done = model.num_timesteps
            return not stopwatch.is_over(act, done, last=done >= steps)

        stopwatch = Stopwatch(task.env, task.threshold)
        model.learn(steps, keep_training)
        return stopwatch

    return map(race, seeds)


def _rltools(task: Task, seeds: Sequence[int]) -> Iterator[Stopwatch]:
    (settings, stride), random = RLTOOLS[task.env, task.algo], np.random.default_rng(seeds[0])
    space: Any = gymnasium.make(task.gymnasium_id).action_space

    def make() -> gymnasium.Env[Any, Any]:
        env = gymnasium.make(task.gymnasium_id)
        env = gymnasium.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
        env.reset(seed=int(random.integers(2**30)))
        return env

    # This compiles before the clock starts.
    loop = getattr(import_module("rltools"), task.algo.upper())(
        make, interface_name="runner", enable_evaluation=False, force_blas=True, **settings
    )

    def race(seed: int) -> Stopwatch:
        state, steps = loop.State(seed), 0

        def act(observations: Any) -> Any:
            return space.high * np.clip([state.action(row) for row in observations], -1, 1)

        stopwatch = Stopwatch(task.env, task.threshold)
        while True:
            last, steps = state.step(), steps + stride
            if stopwatch.is_over(act, steps, last=last):
                return stopwatch

    return map(race, seeds)


@dataclass(frozen=True)
class Learner:
    tasks: Sequence[tuple[str, str]]
    races: Callable[[Task, Sequence[int]], Iterator[Stopwatch]]


# by module name
LEARNERS = {
    "stable_baselines3": Learner([*ZOO], _stable_baselines3),
    "rltools": Learner([*RLTOOLS], _rltools),
}


def run_learner(name: str, task: Task, seeds: Sequence[int]) -> list[dict[str, Any]]:
    """Returns a result for each seed. Call it in a fresh process."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    with redirect_stdout(sys.stderr):
        return [stopwatch.result for stopwatch in LEARNERS[name].races(task, seeds)]
