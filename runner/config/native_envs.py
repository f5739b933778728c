"""Finds the native env that a config names: a built-in one, a user's header or a user's class."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.config.values import Checker
from runner.envs.batch import FACTORY, Factory
from runner.envs.examples import CLASSES
from runner.envs.headers import library_of
from runner.envs.native import EnvConfig, parameter_defaults
from runner.errors import InputError


def factory_keys(factory: Factory) -> tuple[str, str]:
    """Returns `env.name` and `env.id` for a class or a function that was passed in Python."""
    from runner.envs.classes.config import id_of, is_env_class

    return ("python", id_of(factory)) if is_env_class(factory) else ("gym", FACTORY)


def native_env(
    checker: Checker, keys: Mapping[str, Any], libraries: dict[str, Any], given: Factory | None
) -> tuple[EnvConfig, dict[str, str]]:
    """Returns the env with its default parameters, and the keys that identify a user's code.

    `libraries` caches the compiled headers. `given` is a class that was passed in Python.
    """
    name = str(keys.get("name"))
    if name == "cpp":
        header = Path(checker.check("env.source", keys.get("source"), str)).expanduser().absolute()
        source = str(header)
        library = libraries[source] = libraries.get(source) or str(library_of(header))
        defaults = parameter_defaults(header.stem, library)
        env = EnvConfig(header.stem, 1, defaults, None, library, source)
        identity, digest = {"source": source}, hashlib.sha256(header.read_bytes()).hexdigest()
        changed = f"{header} is not the header"
    elif name == "python":
        from runner.envs.classes import config as classes  # imports Gymnasium

        identity = {"id": checker.check("env.id", keys.get("id"), str)}
        cls: Any = given or classes.class_of(identity["id"])
        if not classes.is_env_class(cls):
            raise InputError(f"env must be a subclass of runner.Env here, not {cls!r}.")
        env = classes.default_config(cls.__name__, cls)
        digest, changed = classes.source_digest(cls), f"{cls.__name__} is not the code"
    elif name in CLASSES:
        from runner.envs.classes import config as classes

        return classes.default_config(name, classes.class_of(CLASSES[name])), {}
    else:
        return EnvConfig(name, 1, parameter_defaults(name)), {}
    if keys.get("source_sha256", digest) != digest:
        checker.notes.append(f"{changed} that the run was trained with")
    return env, identity | {"source_sha256": digest}
