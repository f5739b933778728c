"""The public functions. Each imports what it needs, so that `make_vec` does not wait for torch."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.errors import InputError
from runner.notices import Notices

if TYPE_CHECKING:
    from runner.agents.agent import Agent
    from runner.analysis.frames import Frames
    from runner.envs.batch import Factory
    from runner.envs.classes.base import Env
    from runner.envs.vector import NativeVectorEnv, OneWorld
    from runner.search.result import SweepResult
    from runner.training.evaluation import Score
    from runner.training.loop import Callback
    from runner.training.result import Result


def train(
    *overrides: str,
    env: Factory | None = None,
    callback: Callback | None = None,
    config_dir: str | os.PathLike[str] | None = None,
) -> Result:
    """Trains as `python -m runner` does, with the same overrides: `train("env=breakout")`.

    `env` is a subclass of `runner.Env`, or a function: `env()` makes a Gymnasium or PettingZoo env,
    and `env(num_envs)` a Gymnasium vector env.
    `callback(record, policy)` is called at each log interval, and returns True to end the training.
    """
    from runner.config.request import first_request
    from runner.devices.ranks import launched_ranks
    from runner.launch.single_run import run_one

    _checked_callback(callback)
    if env is not None:
        from runner.config.native_envs import factory_keys

        if any(str(word).startswith(("env=", "env.id=")) for word in overrides):
            raise InputError("the env is given twice: by an override, and as a function. Keep one.")
        kind, name = factory_keys(env)
        overrides = (f"env={kind}", f"env.id={name}", *overrides)
    notices = Notices(aloud=launched_ranks().leads)
    request = first_request(overrides, _folder(config_dir), notices)
    if request.is_multirun:
        raise InputError(
            "runner.train trains one run, but hydra.mode is MULTIRUN. Use `python -m runner`, or "
            "add hydra.mode=RUN."
        )
    return run_one(request, notices, callback, env)


def resume(
    run: str | os.PathLike[str],
    *overrides: str,
    env: Factory | None = None,
    callback: Callback | None = None,
    allow_import: bool = False,
) -> Result:
    """Resumes a run in its own folder, as `python -m runner resume` does.

    `run` may also be one of its checkpoints. `env` and `callback` are as they were for `train`.
    """
    from runner.launch.resume import resume_one
    from runner.search.folder import holds_sweep

    if holds_sweep(Path(run).expanduser()):
        raise InputError(f"{os.fspath(run)} holds a sweep. Use runner.resume_sweep.")
    return resume_one(Path(run), overrides, allow_import, _checked_callback(callback), env)


def sweep(
    name: str | os.PathLike[str], *overrides: str, config_dir: str | os.PathLike[str] | None = None
) -> SweepResult:
    """Searches as `python -m runner sweep=NAME` does: `sweep("control", "sweep.trials=50")`.

    Its workers import the calling script, so call it under `if __name__ == "__main__":`.
    """
    from runner.search.launch import start

    return start(os.fspath(name), overrides, _folder(config_dir))


def resume_sweep(
    folder: str | os.PathLike[str], *overrides: str, allow_import: bool = False
) -> SweepResult:
    """Resumes a sweep in its own folder, as `python -m runner resume` does."""
    from runner.search import launch

    return launch.resume(Path(folder).expanduser(), overrides, allow_import)


def _folder(config_dir: str | os.PathLike[str] | None) -> Path | None:
    return None if config_dir is None else Path(config_dir).expanduser()


def _checked_callback(callback: Callback | None) -> Callback | None:
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of (record, policy), not {callback!r}.")
    return callback


def load(
    run: str | os.PathLike[str], *, seed: int | None = None, allow_import: bool = False
) -> Agent:
    """Loads the agent in a run folder or a checkpoint file. `seed` is for its sampled actions.

    `allow_import` lets it import a policy's class from outside runner, which runs that code.
    """
    from runner.agents.loading import load_agent

    return load_agent(Path(run), seed, allow_import)


def evaluate(
    run: str | os.PathLike[str],
    *overrides: str,
    env: Factory | None = None,
    allow_import: bool = False,
) -> Score:
    """Scores a saved run, as `python -m runner eval` does. `env` is as it was for `train`."""
    from runner.agents.evaluate import evaluate_run

    return evaluate_run(Path(run), overrides, env, allow_import)


def read(*paths: str | os.PathLike[str]) -> Frames:
    """Reads the runs in and below the folders into two pandas DataFrames, `runs` and `curves`."""
    from runner.analysis.frames import read_frames

    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"runner.read takes folders, as in read(*folders), not {path!r}.")
    return read_frames([Path(path).expanduser() for path in paths], Notices())


def make(name: str | os.PathLike[str] | type[Env], **keywords: Any) -> OneWorld:
    """Makes a native env into a `gymnasium.Env`. The arguments are those of `make_vec`."""
    from runner.envs.vector import OneWorld

    return OneWorld(make_vec(name, 1, threads=1, **keywords))


def make_vec(
    name: str | os.PathLike[str] | type[Env],
    num_envs: int = 1,
    seed: int = 0,
    *,
    threads: int | None = None,
    render_mode: str | None = None,
    **parameters: Any,
) -> NativeVectorEnv:
    """Makes a native env into a `gymnasium.vector.VectorEnv`. `parameters` are the env's own.

    `name` is the name of a built-in env, the path of your own header, or a subclass of
    `runner.Env`. An env that is a class also takes `compile=False`.
    """
    from runner.config.native_envs import native_env
    from runner.config.values import Checker
    from runner.devices.limits import require_memory, usable_cores
    from runner.envs.vector import NativeVectorEnv
    from runner.ranges import Count, Seed, Threads

    checker, notices = Checker(), Notices()
    settings = {"num_envs": checker.check("num_envs", num_envs, Count)}
    if isinstance(name, type):
        config, _ = native_env(checker, {"name": "python", "id": ""}, {}, name)
    else:
        path = os.fspath(name)
        keys = {"name": "cpp", "source": path} if Path(path).suffix else {"name": path}
        config, _ = native_env(checker, keys, {}, None)
    if hasattr(config, "compile"):
        settings["compile"] = checker.check("compile", parameters.pop("compile", True), bool)
    for key, value in parameters.items():
        parameters[key] = checker.check(key, value, config.parameter_type(key))
    config = replace(config.with_parameters(parameters), **settings)
    seed = checker.check("seed", seed, Seed)
    threads = checker.check("threads", usable_cores() if threads is None else threads, Threads)
    checker.report(notices)
    # A step's two arrays of observations, and the batched space's bounds and flags.
    bytes_per_env = 20 * config.agents * config.spaces.observations.size
    require_memory(config.memory(config.num_envs) + config.num_envs * bytes_per_env, "num_envs")
    config.check(notices)
    return NativeVectorEnv(config, seed, threads, render_mode)
