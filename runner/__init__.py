"""A reinforcement-learning experiment runner: C++ envs and kernels feed a torch learner."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.api import evaluate, load, make_vec, resume, resume_sweep, sweep, train
    from runner.errors import RunnerError
    from runner.exporting import export
    from runner.playing import play
    from runner.runs.agent import Agent
    from runner.runs.result import Result
    from runner.search.result import SweepResult

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Result",
    "RunnerError",
    "SweepResult",
    "evaluate",
    "export",
    "load",
    "make_vec",
    "play",
    "resume",
    "resume_sweep",
    "sweep",
    "train",
]

_HOMES = {"Agent": "runs.agent", "Result": "runs.result", "RunnerError": "errors"}
_HOMES |= {"export": "exporting", "play": "playing", "SweepResult": "search.result"}


def __getattr__(name: str) -> object:
    # Late, so that `import runner` and `--help` do not wait for torch.
    if name == "replay":
        return import_module("runner.replay")
    if name not in __all__:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(import_module(f"runner.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
