"""Sets the attributes of a Python env, or calls its setters, for a curriculum."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from runner.envs.python.adapters import Maker
from runner.errors import unknown


def _layers(env: Any) -> Iterator[Any]:
    """Yields the env, and each env that it wraps."""
    while env is not None:
        yield env
        env = getattr(env, "__dict__", {}).get("env") or getattr(env, "__dict__", {}).get("aec_env")


def _access(env: Any, name: str) -> tuple[Any, Callable[[Any], object]]:
    """Returns an attribute's value, and a function that sets it. A method is its own setter."""
    layers = [*_layers(env)]
    many = layers[-1]
    if isinstance(many, SyncVectorEnv | AsyncVectorEnv) and many.call("has_wrapper_attr", name)[0]:
        value = many.call("get_wrapper_attr", name)[0]
        setter = [name] if callable(value) else ["set_wrapper_attr", name]
        return value, partial(many.call, *setter)
    for layer in layers:
        if name in dir(layer):  # `hasattr` would also be true of a wrapper that only forwards it
            value = getattr(layer, name)
            return value, value if callable(value) else partial(setattr, layer, name)
    names = [known for known in dir(layers[-1]) if known[0] != "_"]
    listed = "A curriculum needs an attribute of the env, or a method that takes the value."
    raise unknown(f"attribute of {type(layers[-1]).__name__}", name, names, listed)


def value_of(env: Any, name: str) -> Any:
    return _access(env, name)[0]


def set_now(env: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        _access(env, name)[1](value)


def set_at_next_reset(env: Any, values: Mapping[str, Any]) -> None:
    """A vector env resets its envs out of our reach, so it gets the values at once."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        set_now(env, values)
        return
    if not isinstance(env.reset, _Reset):
        env.reset = _Reset(env)
    env.reset.pending.update(values)


class _Reset:
    def __init__(self, env: Any) -> None:
        self._env, self._reset, self.pending = env, env.reset, dict[str, Any]()

    def __call__(self, **keywords: Any) -> Any:
        values, self.pending = self.pending, {}
        set_now(self._env, values)
        return self._reset(**keywords)


def with_values(make: Maker, values: Mapping[str, Any]) -> Maker:
    def make_and_set(count: int, seed: int) -> Any:
        set_now(env := make(count, seed), values)
        return env

    return make_and_set if values else make
