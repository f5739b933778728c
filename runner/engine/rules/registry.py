"""The table of rules.

A rule has the name of its ATen operation, and serves all its overloads and its in-place form. It
takes the operation's arguments in their order, with a `Value` for each tensor and each number.
If it returns more values than the operation does, the rest are ignored.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    function: Callable[..., Any]
    takes_op: bool = False  # whether its first argument is the ATen operation
    also_writes: tuple[int, ...] = ()  # arguments whose new values it returns after the results


RULES: dict[str, Rule] = {}


def rule(*names: str, **options: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names, Rule(function, **options)))
        return function

    return register


def rules(functions: Mapping[str, Callable[..., Any]]) -> None:
    RULES.update({name: Rule(function) for name, function in functions.items()})
