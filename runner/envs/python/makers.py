"""Turns an env id into a `Maker`: a function that makes the env and can be sent to a worker."""

import importlib
import importlib.metadata
import importlib.util
import inspect
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import gymnasium

from runner.envs.observations import SpaceError
from runner.envs.python.adapters import Maker
from runner.envs.python.wrapper_config import Wrapper, name_and_keywords
from runner.errors import InputError, imported, unknown
from runner.notices import say

# A run cannot save these wrappers' statistics, so evaluation would see other inputs. Each has
# the setting to use instead.
_UNSAVED_WRAPPERS = {
    "NormalizeObservation": "policy.scaling.kind=running",
    "NormalizeReward": "algo.normalise_rewards=true",
}
_made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by id()


def _extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise InputError(f"env={name} needs {name}. Install it: pip install {name}") from None


def _member(module: ModuleType, name: str, kind: str) -> Any:
    if not callable(found := getattr(module, name, None)):
        names = [name for name in dir(module) if name[0] != "_"]
        raise unknown(kind, name, names, f"It is looked for in {module.__name__}.")
    return found


def _wrapping(wrappers: Sequence[Wrapper]) -> list[Callable[[Any], Any]]:
    found: list[Callable[[Any], Any]] = []
    for wrapper in wrappers:
        path, keywords = name_and_keywords(wrapper)
        home, _, name = path.rpartition(".")
        module = imported(home or "gymnasium.wrappers", f"{home} for env.wrappers")
        found.append(partial(_member(module, name, "name in env.wrappers"), **keywords))
    return found


def _called(function: Callable[..., Any], what: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Calls the function, and reports wrong arguments as the user's input error."""
    try:
        return function(*arguments, **keywords)
    except (TypeError, gymnasium.error.DependencyNotInstalled) as error:
        if isinstance(error, TypeError) and " argument" not in str(error):
            raise
        raise InputError(
            f"cannot make {what}: {str(error).partition(' was raised from')[0]}"
        ) from None


def _refuse_unsaved(env: Any) -> None:
    if (name := type(env).__name__) in _UNSAVED_WRAPPERS:
        raise InputError(
            f"the wrapper {name} is not saved with a run. Use {_UNSAVED_WRAPPERS[name]}."
        )
    if isinstance(env, gymnasium.vector.SyncVectorEnv):
        _refuse_unsaved(env.envs[0])
    elif isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        _refuse_unsaved(env.env)


def _refuse_reused(env: Any) -> None:
    env = getattr(env, "unwrapped", env)
    if id(env) in _made:
        raise InputError("the env's factory returns one object each time. It must make a new env.")
    with suppress(TypeError):  # not every object can be weakly referenced
        _made[id(env)] = env


def from_factory(
    factory: Callable[..., Any],
    kwargs: Mapping[str, Any],
    wrappers: Sequence[Wrapper],
    max_steps: int | None,
) -> Maker:
    takes_num_envs, wrapping = (
        "num_envs" in inspect.signature(factory).parameters,
        _wrapping(wrappers),
    )
    # No closure: a worker would get it by value, and tracebacks would show it as the user's code.
    return partial(_make, factory, kwargs, takes_num_envs, wrapping, max_steps)


def _make(
    factory: Callable[..., Any],
    kwargs: Mapping[str, Any],
    takes_num_envs: bool,
    wrapping: Sequence[Callable[[Any], Any]],
    max_steps: int | None,
    count: int,
    seed: int,
) -> Any:
    env = _called(factory, "the env", **kwargs, **({"num_envs": count} if takes_num_envs else {}))
    _refuse_reused(env)
    if isinstance(env, gymnasium.vector.VectorEnv) and not takes_num_envs:
        raise SpaceError("the factory makes a vector env. Give it a parameter named num_envs")
    if max_steps:
        if not isinstance(env, gymnasium.Env) or isinstance(env, gymnasium.vector.VectorEnv):
            raise InputError("env.max_steps works only for a single Gymnasium env.")
        env = gymnasium.wrappers.TimeLimit(env, max_steps)
    for wrap in wrapping:
        env = _called(wrap, "one of env.wrappers", env)
    _refuse_unsaved(env)
    return env


def without_mujoco_deprecations(make: Maker, count: int, seed: int) -> Any:
    """MuJoCo repeats its deprecation warnings for each env, and the probe has shown them once."""
    if not importlib.util.find_spec("mujoco"):
        return make(count, seed)

    def warn(text: str) -> None:
        if "deprecated" not in text:
            say(f"WARNING: {text}", stderr=True)

    mujoco = importlib.import_module("mujoco")
    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(previous or warn)
    try:
        return make(count, seed)
    finally:
        mujoco.set_mju_user_warning(previous)


def _register_plugins(module: str, name: str) -> None:
    """Calls the entry points by which a package registers its envs. Gymnasium 1.0 no longer does.

    These are the entry points of the module's package, or the one for the id's namespace.
    """
    package, namespace = module.partition(".")[0], name.rpartition("/")[0]
    for group in ("gymnasium.envs", "gymnasium.envs.__root__"):
        for plugin in importlib.metadata.entry_points(group=group):
            named = plugin.name == namespace
            if name not in gymnasium.registry and (named or plugin.module.split(".")[0] == package):
                imported(plugin.module, f"{plugin.module}, which registers {name}")
                with (
                    gymnasium.envs.registration.namespace(namespace) if named else nullcontext(),
                    warnings.catch_warnings(),
                ):
                    warnings.filterwarnings("ignore", ".*Overriding environment")
                    if plugin.attr:
                        plugin.load()()


def from_gymnasium(
    full_id: str, kwargs: Mapping[str, Any], wrappers: Sequence[Wrapper], max_steps: int | None
) -> Maker:
    module, _, name = full_id.rpartition(":")
    if module:
        imported(module, f"{module} for env.id={full_id}")
    if name not in gymnasium.registry:
        _register_plugins(module, name)
    if name not in gymnasium.registry:
        listed = "For an env that a module registers, write env.id=MODULE:ID."
        raise unknown("env.id", name, gymnasium.registry, listed)
    # Passing the spec means that a worker need not register the env again.
    spec = gymnasium.registry[name]
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = gymnasium.envs.registration.load_env_creator(spec.entry_point)
        spec = replace(spec, entry_point=creator)
    return from_factory(partial(_make_registered, spec, max_steps), kwargs, wrappers, None)


def _make_registered(spec: Any, max_steps: int | None, /, **keywords: Any) -> Any:
    # Gymnasium's checker would only warn about what the adapters refuse.
    return gymnasium.make(spec, max_steps, disable_env_checker=True, **keywords)


def from_pettingzoo(full_id: str, kwargs: Mapping[str, Any], wrappers: Sequence[Wrapper]) -> Maker:
    """Takes a registered id, a module that has `parallel_env` or `env`, or MODULE:FUNCTION.

    An env that has both of PettingZoo's APIs is taken as a parallel one.
    """
    zoo = _extra("pettingzoo")
    # Older releases have no registries.
    registry = {
        name: (api, spec)
        for api in ("aec", "parallel")
        for name, spec in getattr(zoo, f"{api}_registry", {}).items()
    }
    module, _, name = full_id.partition(":")
    if full_id in registry:
        factory = partial(zoo.make, *registry[full_id])
    elif all(part.isidentifier() for part in module.split(".")):
        home = imported(module, f"{module} for env.id={full_id}")
        turn_based = callable(getattr(home, "env", None)) and not hasattr(home, "parallel_env")
        factory = _member(home, name or ("env" if turn_based else "parallel_env"), "function")
    else:
        listed = "For an env of your own, write env.id=MODULE:FUNCTION."
        raise unknown("env.id", full_id, registry, listed)
    return from_factory(factory, kwargs, wrappers, None)


def from_envpool(
    name: str, kwargs: Mapping[str, Any], max_steps: int | None, threads: int
) -> Maker:
    envpool = _extra("envpool")
    if name not in envpool.list_all_envs():
        raise unknown("env.id", name, envpool.list_all_envs(), "envpool.list_all_envs() has all.")
    set_by_runner = {"num_envs", "batch_size", "num_threads", "seed"}
    keys = {*envpool.make_spec(name).config._fields, "render_mode"} - set_by_runner
    for key in {*kwargs} - keys:
        raise unknown("key", f"env.kwargs.{key}", (f"env.kwargs.{known}" for known in keys))
    keywords = {**kwargs} | ({"max_episode_steps": max_steps} if max_steps else {})

    def make(count: int, seed: int) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")  # about EnvPool's own spaces
            env = envpool.make_gymnasium(
                name, num_envs=count, num_threads=min(threads, count), seed=seed, **keywords
            )
            _ = env.observation_space, env.action_space
        return env

    return make
