"""Runs Rejax for `bench --only rejax`, in a separate process that does not load torch."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Any


@dataclass(frozen=True)
class Workload:
    num_envs: int
    horizon: int
    minibatch_size: int
    epochs: int
    total_steps: int


@cache
def _compiled(workload: Workload) -> Callable[[], int]:
    """Returns a function that trains without evaluation, and returns its env steps."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    jax = import_module("jax")
    ppo = import_module("rejax").PPO.create(
        env="CartPole-v1",
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
        num_envs=workload.num_envs,
        num_steps=workload.horizon,
        num_minibatches=workload.num_envs * workload.horizon // workload.minibatch_size,
        num_epochs=workload.epochs,
        total_timesteps=workload.total_steps,
        eval_freq=workload.total_steps,
        skip_initial_evaluation=True,
    )
    ppo = ppo.replace(eval_callback=lambda *_: None)
    start = ppo.init_state(jax.random.PRNGKey(0))
    # Returning the whole state keeps the compiler from dropping any work.
    train = jax.jit(lambda state: ppo.train(train_state=state)[0]).lower(start).compile()

    def run() -> int:
        return int(jax.block_until_ready(train(start)).global_step)

    run()  # the first call still loads code and allocates
    return run


def time_rejax(workload: Workload) -> dict[str, Any]:
    """The first call in a process also compiles, before the clock starts."""
    train = _compiled(workload)
    start = time.perf_counter()
    steps = train()
    return {
        "steps_per_second": steps / (time.perf_counter() - start),
        "steps": steps,
        "backend": f"JAX {version('jax')}",
        "threads": None,  # XLA chooses
    }
