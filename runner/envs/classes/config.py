"""The config of `env=python`, and a batch of its worlds."""

import hashlib
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from runner.envs.batch import FACTORY, Floats, Spaces
from runner.envs.classes.base import Env, is_subclass, parameter_hints, state_hints
from runner.envs.classes.blueprint import Blueprint, blueprint_of
from runner.envs.classes.canvas import Canvas
from runner.envs.classes.layout import Bytes, class_members
from runner.envs.classes.pitfalls import refuse_pitfalls
from runner.envs.classes.snapshot import Snapshot
from runner.envs.classes.uncompiled import FAULTS, TileFunction, object_maker, uncompiled
from runner.envs.goals import Goals
from runner.envs.native import EnvConfig, NativeEnvs
from runner.envs.python.spaces import bounds_of
from runner.envs.python.tracebacks import user_traceback
from runner.errors import InputError, imported, unknown
from runner.extension import native
from runner.notices import ignore_note

_METHODS = ("reset", "step", "observe", "mask", "to_move")


def is_env_class(value: object) -> bool:
    return is_subclass(value, Env) and value is not Env


def id_of(cls: Any) -> str:
    """Returns MODULE:CLASS if another process could import the class by that name."""
    module = sys.modules.get(cls.__module__)
    found = cls.__module__ != "__main__" and getattr(module, cls.__name__, None) is cls
    return f"{cls.__module__}:{cls.__name__}" if found else FACTORY


def class_of(env_id: str) -> type[Env]:
    if env_id == FACTORY:
        raise InputError("this env came from a class. Pass it again, as env=CLASS in Python.")
    name, colon, member = env_id.partition(":")
    if not colon or not all(part.isidentifier() for part in name.split(".")) or name[-3:] == ".py":
        raise InputError(
            f"env.id={env_id} must be MODULE:CLASS. For the class Point in my_env.py, write "
            "env.id=my_env:Point."
        )
    with user_traceback(env_id, InputError):
        module = imported(name, f"{name} for env.id={env_id}")
    if not hasattr(module, member):
        classes = [key for key, value in vars(module).items() if is_env_class(value)]
        raise unknown(f"class in {name}", member, classes)
    if not is_env_class(cls := getattr(module, member)):
        raise InputError(
            f"env.id={env_id} must be a subclass of runner.Env. For a Gymnasium env, use env=gym."
        )
    found: type[Env] = cls
    return found


def _snapshot(members: Mapping[str, Any], metrics: Any) -> Snapshot:
    snapshot = Snapshot()
    snapshot.members(members, [*_METHODS, *metrics])
    snapshot.finish()
    return snapshot


def source_digest(cls: type[Env]) -> str:
    """Hashes the rules of the env. The defaults of its parameters are in a run's config."""
    members, parameters = class_members(cls), parameter_hints(cls)
    metrics = cls.metrics if isinstance(cls.metrics, list | tuple) else ()
    rules = {name: members[name] for name in members.keys() - parameters.keys()}
    snapshot = _snapshot(rules, map(str, metrics))
    snapshot.note_code(cls.setup.__code__)
    snapshot.note([*parameters], [*state_hints(cls)], metrics)
    return snapshot.digest


@dataclass(frozen=True)
class ClassEnvConfig(EnvConfig):
    """The `EnvSource` of a `runner.Env`."""

    cls: type[Env] = field(default=Env, metadata={"key": False})
    compile: bool = True

    @cached_property
    def blueprint(self) -> Blueprint:
        return blueprint_of(self.cls, self.parameters)

    @property
    def parameter_types(self) -> dict[str, Any]:
        return {name: hint for name, hint in parameter_hints(self.cls).items() if name[0] != "_"}

    @property
    def agents(self) -> int:
        return self.blueprint.agents

    @property
    def turn_based(self) -> bool:
        return self.blueprint.turn_based

    @property
    def num_teams(self) -> int:
        count = self.blueprint.num_teams
        if not isinstance(count, int) or count < 0 or self.agents % (count or 1):
            raise InputError(
                f"num_teams of {self.name} is {count!r}, but must be an int that divides its "
                f"{self.agents} agents."
            )
        return count

    @property
    def spaces(self) -> Spaces:
        return self.blueprint.spaces

    @property
    def goals(self) -> Goals | None:
        return self.blueprint.goals

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.blueprint.metrics

    @property
    def data_digest(self) -> str | None:
        tables = self.blueprint.tables
        return hashlib.sha256(tables.data).hexdigest() if tables.size else None

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return bounds_of(self.blueprint.observation_space, self.spaces.observations)

    @property
    def picture_size(self) -> tuple[int, int]:
        return self.blueprint.picture_size if hasattr(self.cls, "draw") else (0, 0)

    def gymnasium_spaces(self) -> tuple[Space[Any], Space[Any]]:
        return self.blueprint.observation_space, self.blueprint.action_space

    def memory(self, count: int) -> int:
        return count * (self.blueprint.layout.size + 64)

    def check(self, notice: Callable[[str], None]) -> None:
        layout = self.blueprint.layout
        arrays = [name for name, slot in layout.slots.items() if slot.form == "array"]
        with user_traceback(self.name, InputError):
            refuse_pitfalls(_snapshot(layout.members(), self.metrics), arrays)
        for note in self.spaces.notes():
            notice(note)
        self.tile_function(notice)

    def tile_function(self, notice: Callable[[str], None]) -> TileFunction:
        if self.compile and not find_spec("numba"):
            notice(
                f"{self.name} runs in plain Python, which is much slower, because Numba is not "
                "installed. Install it: pip install numba"
            )
        elif self.compile:
            from runner.envs.classes import compiled

            if not compiled.numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
                compiled.catch_faults()
                if "function" not in vars(self):  # so that later edits do not reach this run
                    with user_traceback(self.name, InputError):
                        vars(self)["function"] = compiled.compiled(self.blueprint, notice)
                function: TileFunction = vars(self)["function"]
                return function
            notice(f"{self.name} runs in plain Python, because NUMBA_DISABLE_JIT is set")
        return uncompiled(self.blueprint)

    def kind(self, world: Bytes | None = None) -> native.EnvKind:
        """`world` holds the bytes that each new episode takes its parameters from."""
        blueprint, function, name = self.blueprint, self.tile_function(ignore_note), self.name
        observations, actions = self.spaces.observations, self.spaces.actions

        def raise_fault(alive: object = function) -> None:
            with user_traceback(name):
                raise FAULTS.pop(threading.get_ident(), None) or RuntimeError("see above")

        env = native.ClassEnv(
            function.address,
            raise_fault,
            function.interpreted,
            blueprint.world if world is None else world,
            blueprint.tables,
            blueprint.layout.size,
            blueprint.metrics,
            observations.size,
            observations.dtype == np.uint8,
            _action_parts(self.spaces),
            actions.dtype == np.float32,
            actions.masked,
            blueprint.agents,
            blueprint.turn_based,
        )
        return native.EnvKind(name, env)

    def why_not_like(self, other: EnvConfig) -> str | None:
        assert isinstance(other, ClassEnvConfig)
        old, new = self.blueprint, other.blueprint
        for name, slot in (old.layout.slots | old.layout.tables).items():
            if slot != (new.layout.slots | new.layout.tables).get(name):
                return f"changes the shape or type of self.{name}. Make it fit every value"
        if not np.array_equal(old.tables, new.tables):
            return "changes a data table, which all worlds share. Keep one table for all values"
        digests = {_snapshot(b.layout.members(), b.metrics).digest for b in (old, new)}
        if len(digests) > 1:
            return "changes a constant of the compiled code. Use a number as the parameter"
        return super().why_not_like(other)

    def make(self, count: int, seed: int, first_index: int, pool: native.Pool) -> "ClassEnvs":
        return ClassEnvs(self, count, seed, first_index, pool)


def default_config(name: str, cls: type[Env]) -> EnvConfig:
    env = ClassEnvConfig(name, 1, {}, cls=cls)
    return env.with_parameters({key: getattr(cls, key) for key in env.parameter_types})


def _action_parts(spaces: Spaces) -> list[native.ActionPart]:
    actions = spaces.actions
    if not actions.choices:
        return [native.ActionPart(*bounds) for bounds in actions.inner_bounds().T.tolist()]
    spans = zip(actions.firsts or (0,) * actions.parts, actions.choices, strict=True)
    return [native.ActionPart(first, first + count - 1) for first, count in spans]


class ClassEnvs(NativeEnvs):
    config: ClassEnvConfig

    def _kind(self) -> native.EnvKind:
        self._world = self.config.blueprint.world.copy()
        return self.config.kind(self._world)

    @property
    def why_not_on_gpu(self) -> str:
        return "it is a Python class"

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        config, blueprint = self.config, self.config.blueprint
        if blueprint.read_names & values.keys():  # `setup` derives something from them
            self._world[...] = blueprint_of(config.cls, {**config.parameters, **values}).world
            return
        for name in values.keys() & blueprint.layout.slots.keys():
            blueprint.layout.slots[name].view(self._world)[...] = values[name]

    def draw(self) -> NDArray[np.uint8]:
        blueprint, (width, height) = self.config.blueprint, self.config.picture_size
        states = self.state()["states"].copy()  # so that drawing cannot change the game
        pictures = np.zeros((len(states), height, width, 3), np.uint8)
        env_at = object_maker(blueprint.layout)
        for state, picture in zip(states, pictures if width else (), strict=False):
            with user_traceback(self.name):
                env_at(state.ctypes.data, blueprint.tables.ctypes.data).draw(Canvas(picture))
        return pictures
