"""Trains SBX or Rejax for a given time, with the settings that its authors recommend.

Each runs in a process of its own, and may use every core. Its compile time is left out.
"""

import os
import time
from importlib import import_module
from typing import Any

import gymnasium

from runner.bench.episodes import mean_return

EPISODES = {"sbx": 16, "rejax": 128}  # for a score. Rejax's own evaluation plays 128.
_SBX_WARMUP_STEPS = 10_000  # RL Zoo's `learning_starts` for MuJoCo; the rest are the defaults
# The settings of Rejax's own MinAtar benchmark, benchmark/breakout_1m.yaml in its repository.
_REJAX_PPO = {
    "agent_kwargs": {"activation": "tanh"},
    "num_envs": 32,
    "num_steps": 32,
    "num_epochs": 4,
    "num_minibatches": 4,
    "learning_rate": 2.567e-4,
    "max_grad_norm": 1,
    "gamma": 0.995,
    "gae_lambda": 0.95,
    "clip_eps": 0.2,
    "ent_coef": 0.01,
    "vf_coef": 0.5,
}
_REJAX_STEPS_PER_CALL = 32_768


def train_sbx(env_id: str, seconds: float, seed: int) -> dict[str, Any]:
    os.environ["JAX_PLATFORMS"] = "cpu"
    sac = import_module("sbx").SAC
    sac("MlpPolicy", env_id, learning_starts=8).learn(16)  # compiles
    model = sac("MlpPolicy", env_id, learning_starts=_SBX_WARMUP_STEPS, seed=seed)
    deadline = time.perf_counter() + seconds
    model.learn(10**9, lambda *_: time.perf_counter() < deadline)

    def act(observation: Any, _: dict[str, Any]) -> Any:
        return model.predict(observation, deterministic=True)[0]

    score = mean_return(gymnasium.make(env_id), act, EPISODES["sbx"])
    return {"steps": model.num_timesteps, "score": score}


def train_rejax(env_id: str, seconds: float, seed: int) -> dict[str, Any]:
    os.environ["JAX_PLATFORMS"] = "cpu"
    jax = import_module("jax")
    steps = dict.fromkeys(("total_timesteps", "eval_freq"), _REJAX_STEPS_PER_CALL)
    ppo = import_module("rejax").PPO.create(
        env=env_id, skip_initial_evaluation=True, **steps, **_REJAX_PPO
    )
    silent, state = ppo.replace(eval_callback=lambda *_: None), ppo.init_state(jax.random.key(seed))
    train = jax.jit(lambda state: silent.train(train_state=state)[0])
    jax.block_until_ready(train(train(state)))  # compiles; the first call changes some dtypes
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        state = jax.block_until_ready(train(state))
    _, returns = ppo.eval_callback(ppo, state, jax.random.key(2**30))
    return {"steps": int(state.global_step), "score": float(returns.mean())}
