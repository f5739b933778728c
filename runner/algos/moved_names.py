"""Keeps an import such as `from runner.algos.ppo import Rollout` working.

Such names moved to the config and wiring modules along with the code that uses them.
"""

from collections.abc import Callable
from types import ModuleType


def look_in(*modules: ModuleType) -> Callable[[str], object]:
    """Returns a module-level `__getattr__` that finds a name in one of `modules`."""

    def find(name: str) -> object:
        for module in modules:
            if name in vars(module):
                return vars(module)[name]
        raise AttributeError(name)

    return find
