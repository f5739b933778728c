"""The public functions. Each imports what it needs, so that `make_vec` does not wait for torch."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import InputError, unknown
from runner.notices import Notices

if TYPE_CHECKING:
    from runner.envs.vector import NativeVectorEnv
    from runner.policies.policy import Policy
    from runner.runs.agent import Agent
    from runner.runs.checkpoint import Checkpoint
    from runner.runs.config import RunConfig
    from runner.runs.evaluation import Score
    from runner.runs.result import Result


def train(*overrides: str) -> Result:
    """Trains as `python -m runner` does, with the same overrides: `train("env=breakout")`."""
    from runner.config.launch import run_one

    return run_one(overrides)


def load(run: str | os.PathLike[str], *, seed: int | None = None) -> Agent:
    """The agent in a run folder, or in one checkpoint file. `seed` is for its sampled actions."""
    from runner.config.schema import check_run
    from runner.config.values import Checker
    from runner.ranges import Seed
    from runner.runs.agent import Agent
    from runner.runs.checkpoint import read

    seed = Checker().check("seed", seed, Seed | None)
    checkpoint = read(Path(run))
    config = check_run(checkpoint.tree, Notices()).config
    return Agent(_restore(checkpoint, config), config.env.spaces(), config.eval.greedy, seed)


def evaluate(run: str | os.PathLike[str], *overrides: str) -> Score:
    """Scores a saved run, as `python -m runner eval` does."""
    from runner.backends.backend import Backend
    from runner.config.schema import check_run
    from runner.config.stored import for_evaluation
    from runner.devices.compute import torch_defaults
    from runner.runs import evaluation
    from runner.runs.checkpoint import read
    from runner.runs.plan import hardware_options

    checkpoint, notices = read(Path(run)), Notices()
    config = check_run(for_evaluation(checkpoint.tree, overrides), notices).config
    if config.eval.episodes == 0:
        raise InputError("eval.episodes is 0. Give a count, as in eval.episodes=256.")
    if config.device.name == "fastest":
        raise InputError("device=fastest times training. To evaluate, use auto or name a device.")
    backend = Backend(config.backend, hardware_options(config, notices)[0].for_acting(), notices)
    policy = _restore(checkpoint, config)
    with torch_defaults():
        return evaluation.evaluate(policy, config.env, config.eval, config.seed, backend)


def _restore(checkpoint: Checkpoint, config: RunConfig) -> Policy:
    from runner.runs.parts import build_policy

    stored = sum(tensor.numel() for tensor in checkpoint.tensors.values())
    if config.policy.config.size(config.env.spaces()).weights > stored:  # before it is allocated
        raise checkpoint.misfit()
    policy = build_policy(config)
    checkpoint.restore(policy)
    return policy


def make_vec(
    name: str,
    num_envs: int = 1,
    seed: int = 0,
    *,
    threads: int | None = None,
    render_mode: str | None = None,
    **parameters: float,
) -> NativeVectorEnv:
    """A native env as a `gymnasium.vector.VectorEnv`. `parameters` are the env's own."""
    from runner.config.values import Checker
    from runner.devices.limits import require_memory, usable_cores
    from runner.envs.native import EnvConfig, parameter_types
    from runner.envs.vector import NativeVectorEnv
    from runner.ranges import Count, Seed, Threads

    checker, types = Checker(), parameter_types(name)
    for key, value in parameters.items():
        if key not in types:
            raise unknown(f"parameter of {name}", key, types)
        parameters[key] = checker.check(key, value, types[key])
    config = EnvConfig(name, checker.check("num_envs", num_envs, Count), parameters)
    seed = checker.check("seed", seed, Seed)
    threads = checker.check("threads", usable_cores() if threads is None else threads, Threads)
    checker.report(Notices())
    # A step's two arrays of observations, and the batched space's bounds and flags.
    require_memory(
        config.memory() + 20 * config.num_envs * config.spaces().observation_size, "num_envs"
    )
    return NativeVectorEnv(config, seed, threads, render_mode)
