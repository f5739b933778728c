"""Reads a `runner.Env` class with given parameters: its spaces, its memory and its first values."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from runner.envs.batch import Spaces
from runner.envs.classes.base import DESCRIPTION, Env, bare, parameter_hints, state_hints, zero
from runner.envs.classes.generator import Generator
from runner.envs.classes.layout import Bytes, Layout, allocate, class_members, is_storable, packed
from runner.envs.goals import Goals
from runner.envs.observations import SpaceError
from runner.envs.python.spaces import actions_of, observations_of
from runner.envs.python.tracebacks import user_traceback
from runner.errors import InputError

_MOST_AGENTS = 4096
_ONE_AGENT = {"reset": "rng", "step": "action, rng", "observe": "out", "mask": "legal"}
_SEVERAL = {"step": "actions, rewards, rng", "observe": "agent, out", "mask": "agent, legal"}


@dataclass(frozen=True)
class Blueprint:
    """A world's bytes hold its parameters, then its state, then its generator."""

    layout: Layout
    generator: Layout  # over the same bytes
    parameter_bytes: int  # these first bytes are written again as each episode begins
    world: Bytes  # the first values
    tables: Bytes
    observation_space: Space[Any]
    action_space: Space[Any]
    spaces: Spaces
    agents: int
    joint: bool  # the methods take the arguments for several agents, even if there is only one
    metrics: tuple[str, ...]
    picture_size: tuple[int, int]
    goals: Goals | None
    read_names: frozenset[str]  # the attributes that `setup` and the description depend on
    turn_based: bool
    num_teams: Any  # unchecked, since only self-play reads it

    @property
    def name(self) -> str:
        return self.layout.cls.__name__


def blueprint_of(cls: type[Env], parameters: Mapping[str, Any]) -> Blueprint:
    read_names: set[str] = set()

    def noting(self: Env, name: str) -> Any:
        read_names.add(name)
        return object.__getattribute__(self, name)

    with user_traceback(cls.__name__, InputError):
        joint = _check_methods(cls)
        env = type(cls.__name__, (cls,), {"__getattribute__": noting})(**parameters)
        described = {name: _required(env, name) for name in (*DESCRIPTION, "agents")}
        limit = {} if "max_steps" in parameter_hints(cls) else {"max_steps": _max_steps(env)}
        # An older class may use these names for something else, so they are not in DESCRIPTION.
        turn_based = joint and getattr(env, "turn_based", False) is True
        depends_on = frozenset(read_names)
        if turn_based:
            _check_to_move(env)
        _check_description(env, joint, **described)
        described["metrics"] = tuple(described["metrics"])
        changing, derived, state, tables, constants = _sorted_attributes(cls, env)
        derived = {name: derived[name] for name in derived if name not in limit} | limit

        slots, end = allocate(changing)
        fixed, parameter_bytes = allocate(derived, end, writable=False)
        own, end = allocate(state | {"_episode_return": 0.0, "_episode_length": 0}, parameter_bytes)
        counters, size = allocate({"seed": 0, "index": 0, "draws": 0}, end)
        shared, table_bytes = allocate(tables, writable=False)
        slots |= fixed | own
        observations = observations_of(described["observation_space"])
        actions = actions_of(described["action_space"], hasattr(cls, "mask"))
        if actions.nested or actions.leaves[0].kind == "rounded":
            raise SpaceError(
                f"action_space is {described['action_space']}, but must be Discrete, "
                "MultiDiscrete, MultiBinary, a Box of floats, or a Box of few integers. Join the "
                "parts into one of these, or write a Gymnasium env, which can have any action space"
            )
        return Blueprint(
            Layout(cls, slots, size, shared, constants),
            Layout(Generator, counters, size, {}, {}),
            parameter_bytes,
            packed(slots, changing | derived | state, size),
            packed(shared, tables, table_bytes),
            spaces=Spaces(observations, actions),
            joint=joint,
            read_names=depends_on,
            turn_based=turn_based,
            num_teams=getattr(env, "num_teams", 0),
            **described,
        )


def _required(env: Env, name: str) -> Any:
    if not hasattr(type(env), name) and name not in vars(env):
        raise SpaceError(f"{name} is missing. Set it in the class, or in setup()")
    return getattr(env, name)


def _max_steps(env: Env) -> int:
    limit = _required(env, "max_steps")
    if not isinstance(limit, int | float | np.integer) or not limit >= 1:
        raise SpaceError(f"max_steps is {limit}, but must be a number of steps, from 1")
    return int(limit)


def _check_to_move(env: Env) -> None:
    if not isinstance(inspect.getattr_static(env, "to_move", None), property | int | np.integer):
        raise SpaceError(
            "a turn-based env needs `to_move`, the index of the agent that acts next. Declare it "
            "as state, as in `to_move: int`, or as a property"
        )


def _takes(method: Any, arguments: str) -> bool:
    try:
        inspect.signature(method).bind("self", *arguments.split(","))
    except TypeError:
        return False
    return True


def _check_methods(cls: type[Env]) -> bool:
    """Returns whether the methods are those of an env with several agents."""
    if cls.__init__ is not Env.__init__:
        raise SpaceError(
            "the class has an __init__. Declare parameters as in `size: int = 5`, and move the "
            "rest to setup(self)"
        )
    step = getattr(cls, "step", None)
    joint = _takes(step, _SEVERAL["step"]) and not _takes(step, _ONE_AGENT["step"])
    for name, arguments in (_ONE_AGENT | (_SEVERAL if joint else {})).items():
        if (name != "mask" or hasattr(cls, name)) and not _takes(getattr(cls, name, 0), arguments):
            raise SpaceError(f"the class needs a method {name}(self, {arguments})")
    return joint


def _check_description(
    env: Env,
    joint: bool,
    observation_space: Any,
    action_space: Any,
    metrics: Any,
    picture_size: Any,
    goals: Any,
    agents: Any,
) -> None:
    if not isinstance(observation_space, spaces.Box | spaces.MultiBinary) or (
        not observation_space.shape
    ):
        raise SpaceError(
            f"observation_space is {observation_space}, but must be a Box with at least one axis. "
            "Write a discrete value as a one-hot vector"
        )
    if not isinstance(action_space, Space):
        raise SpaceError(f"action_space is {action_space!r}, but must be a Gymnasium space")
    if not isinstance(agents, int) or not 1 <= agents <= _MOST_AGENTS:
        raise SpaceError(f"agents is {agents}, but must be an int from 1 to {_MOST_AGENTS}")
    if agents > 1 and not joint:
        raise SpaceError(f"{agents} agents need a method step(self, {_SEVERAL['step']})")
    if not isinstance(metrics, list | tuple) or not all(isinstance(m, str) for m in metrics):
        raise SpaceError(f'metrics is {metrics!r}, but must list attributes, as in ["success"]')
    for name in metrics:
        if name in ("episodes", "return", "length") or metrics.count(name) > 1:
            raise SpaceError(f"metrics has '{name}', which is logged already. Rename it")
        value = inspect.getattr_static(env, name, None)
        if not isinstance(value, property | bool | int | float | np.generic):
            raise SpaceError(
                f"metrics has '{name}', which must be a property or a number in the state, as in "
                f"`{name}: float`"
            )
    if np.shape(picture_size) != (2,) or not all(1 <= side <= 8192 for side in picture_size):
        raise SpaceError(f"picture_size is {picture_size}, but must be (width, height) in pixels")
    if not isinstance(goals, Goals | None):
        raise SpaceError(f"goals is {goals!r}, but must be a runner.replay.Goals")


def _sorted_attributes(cls: type[Env], env: Env) -> tuple[dict[str, Any], ...]:
    """Returns the numeric parameters, the numbers from `setup`, the state, tables and the rest.

    Only the rest is frozen into compiled code, so a new number needs no new compilation.
    """
    state = {
        name: _state(name, hint, getattr(env, name)) for name, hint in state_hints(cls).items()
    }
    parameters = parameter_hints(cls)
    own = {name: getattr(env, name) for name in parameters} | vars(env)
    changing, derived, tables, constants = {}, {}, {}, {}
    for name, value in (class_members(cls) | own).items():
        if name in state or name in DESCRIPTION:
            continue
        if is_storable(value) and np.ndim(value):
            tables[name] = value
        elif is_storable(value) and name in parameters:
            kind = bare(parameters[name])
            changing[name] = value if zero(kind) is None else kind(value)
        elif name in parameters and np.shape(blank := zero(parameters[name])) == (_size(value),):
            changing[name] = tuple(np.asarray(value, np.asarray(blank).dtype))
        elif is_storable(value) and name in own:
            derived[name] = value
        elif name in own:
            constants[name] = value
    return changing, derived, state, tables, constants


def _size(value: object) -> int | None:
    return len(value) if isinstance(value, tuple) else None


def _state(name: str, hint: Any, value: Any) -> Any:
    """Returns the first value of one piece of state, in its declared type."""
    if isinstance(value, np.ndarray) and value.ndim and is_storable(value):
        return value
    if (blank := zero(hint)) is None or np.shape(value) != np.shape(blank):
        raise SpaceError(
            f"the state '{name}' must be an int, a float, a bool, a tuple of one of these, or a "
            f"numpy array of numbers with a fixed shape, as in `{name}: np.ndarray = np.zeros(4)`"
        )
    typed = np.asarray(value, np.asarray(blank).dtype)
    return tuple(typed) if isinstance(blank, tuple) else typed[()]
