"""A reinforcement-learning experiment runner: C++ envs and kernels feed a torch learner."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.agents.agent import Agent
    from runner.agents.export import export
    from runner.agents.play import play
    from runner.agents.tournament import tournament
    from runner.api import evaluate, load, make, make_vec, read, resume, resume_sweep, sweep, train
    from runner.envs.classes.base import Env
    from runner.errors import RunnerError
    from runner.search.result import SweepResult
    from runner.training.result import Result

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Env",
    "Result",
    "RunnerError",
    "SweepResult",
    "evaluate",
    "export",
    "load",
    "make",
    "make_vec",
    "play",
    "read",
    "resume",
    "resume_sweep",
    "sweep",
    "tournament",
    "train",
]

# The module of each name that is not in api.py.
_MODULES = {
    "Agent": "agents.agent",
    "Env": "envs.classes.base",
    "Result": "training.result",
    "RunnerError": "errors",
    "SweepResult": "search.result",
    "export": "agents.export",
    "play": "agents.play",
    "tournament": "agents.tournament",
}


def __getattr__(name: str) -> object:
    # Late, so that `import runner` and `--help` do not wait for torch.
    if name == "replay":
        return import_module("runner.replay")
    if name not in __all__:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(import_module(f"runner.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
