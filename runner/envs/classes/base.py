"""The class that a user's env extends, and what its annotations declare."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_args, get_origin, get_type_hints

import numpy as np

from runner.errors import InputError, unknown
from runner.ranges import Count

if TYPE_CHECKING:
    from runner.envs.goals import Goals

# These describe the env, so an annotation does not make them parameters or state.
DESCRIPTION = ("observation_space", "action_space", "metrics", "picture_size", "goals")


class Env:
    """An env that runner compiles with Numba. docs/python-envs.md explains how to write one.

    A name that is annotated and has a default is a parameter. One without a default, or with an
    array as its default, is state. Any other attribute is a constant. The methods are:

        setup(self)               optional; runs once, in plain Python
        reset(self, rng)          starts an episode
        step(self, action, rng)   returns (reward, terminated)
        observe(self, out)        writes the observation into `out`, which holds zeros
        mask(self, legal)         optional; sets the flags of the legal actions
        draw(self, canvas)        optional; runs in plain Python

    With several `agents`, `turn_based = True` lets only the agent `self.to_move` act in a step,
    and `num_teams` divides the agents into equal teams for self-play.
    """

    if TYPE_CHECKING:
        observation_space: Any
        action_space: Any
        max_steps: int
        agents: int
        metrics: Sequence[str]
        picture_size: tuple[int, int]
        goals: Goals | None

    agents = 1
    metrics = ()  # the attributes to log at the end of each episode
    picture_size = (320, 320)  # width and height
    goals = None

    def __init__(self, **parameters: Any) -> None:
        """Makes a plain object, whose methods a test can call with a numpy `Generator`."""
        cls = type(self)
        for name in parameters.keys() - parameter_hints(cls).keys():
            raise unknown(f"parameter of {cls.__name__}", name, parameter_hints(cls))
        for name, hint in state_hints(cls).items():
            setattr(self, name, np.array(getattr(cls, name)) if hasattr(cls, name) else zero(hint))
        vars(self).update(parameters)
        self.setup()

    def setup(self) -> None:
        """Makes the spaces, arrays and data tables that depend on the parameters."""


def bare(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def is_subclass(value: Any, base: Any) -> bool:
    """In Python 3.10, an alias such as `tuple[int, int]` passes for a class, but is none."""
    return isinstance(value, type) and not get_origin(value) and issubclass(value, base)


def zero(hint: Any) -> Any:
    """Returns the first value of a number or a tuple of numbers, and None for any other type."""
    hint = bare(hint)
    if get_origin(hint) is tuple and len({*get_args(hint)}) == 1:
        element = zero(get_args(hint)[0])
        return (element,) * len(get_args(hint)) if np.isscalar(element) else None
    is_numpy = is_subclass(hint, np.integer | np.floating | np.bool_)
    return hint() if hint in (bool, int, float) or is_numpy else None


def _hints(cls: type) -> dict[str, Any]:
    try:
        hints = get_type_hints(cls, include_extras=True)
    except (NameError, AttributeError) as error:
        raise InputError(f"the annotations of {cls.__name__} cannot be read: {error}.") from None
    return {
        name: hint
        for name, hint in hints.items()
        if name not in DESCRIPTION and ClassVar not in (hint, get_origin(hint))
    }


def state_hints(cls: type) -> dict[str, Any]:
    return {
        name: hint
        for name, hint in _hints(cls).items()
        if name != "max_steps"
        and (not hasattr(cls, name) or isinstance(getattr(cls, name), np.ndarray))
    }


def parameter_hints(cls: type) -> dict[str, Any]:
    """A plain `max_steps` is always a parameter, as it is in the built-in envs."""
    state = state_hints(cls)
    hints = {name: hint for name, hint in _hints(cls).items() if name not in state}
    hints.pop("max_steps", None)
    is_plain = isinstance(getattr(cls, "max_steps", None), int | float)
    return hints | ({"max_steps": Count} if is_plain else {})
