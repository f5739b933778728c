"""The steps that an algorithm is written in, described apart from what carries them out.

A step is bound once to its tensors, and from then on reads and writes them in place.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from torch import Tensor, nn

from runner.backends.rollout import Rollout, Samples
from runner.envs.batch import Envs, Flags
from runner.optim.optimiser import Optimiser
from runner.policies.policy import Policy

Tensors = Mapping[str, Tensor]
# From observations, and any further inputs, to its outputs. A policy also takes `extras={}` to
# fill.
Network = Callable[..., Tensor]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Collect:
    """Plays until the rollout is full. Called with the count of steps that each env has taken."""

    policy: Policy
    envs: Envs
    rollout: Rollout
    greedy: bool = False
    # `[env]`, read at each call. A backend may leave the others unplayed, and their rows stale.
    needed: Flags | None = None


@dataclass(frozen=True)
class Apply:
    """Calls `function(**inputs, **settings)`, and copies its results into `outputs` by name."""

    function: Callable[..., Tensors]
    inputs: Tensors
    outputs: Tensors
    settings: Mapping[str, float | bool] = field(default_factory=dict)
    # A long chain of small operations: the host does it sooner than a device without a kernel.
    serial: bool = False


@dataclass(frozen=True)
class Gradient:
    """Sets each parameter's `.grad` for a minibatch. Called with the minibatch's row indices.

    `loss(distribution, values, actions=..., **columns, **coefficients)` gives named results. "loss"
    is differentiated, and every scalar is logged. For a recurrent policy the rows must be whole
    segments: all times of one env, and then of the next.
    """

    policy: Policy
    loss: Callable[..., Tensors]
    samples: Samples
    columns: Tensors  # each [sample, ...]
    coefficients: Tensors  # scalars, which a schedule may change in place
    # Results to keep: a scalar is replaced, and of a `[sample]` tensor the minibatch's rows are.
    outputs: Tensors = field(default_factory=dict)
    minibatch_size: int | None = None  # the largest, where it is less than all the samples


@dataclass(frozen=True)
class Differentiate:
    """Sets the `.grad` of the networks that `learn`, for one batch.

    `objective(**networks, **tensors)` gives named results. The first is minimised, and every scalar
    is logged. The networks that learn are in training mode, and the others in evaluation mode.
    """

    objective: Callable[..., Tensors]
    networks: Mapping[
        str, nn.Module
    ]  # each returns its outputs first; the objective gets `Network`s
    learn: Sequence[str]
    tensors: Tensors  # each [sample, ...]
    outputs: Tensors = field(default_factory=dict)  # results to keep, each [sample]
    name: str = "gradient"


def head(function: Function) -> Function:
    """Does nothing. Users' copies of the released algorithm files mark their losses with it."""
    return function


@dataclass(frozen=True)
class Optimise:
    """Averages the gradient over the ranks, and steps."""

    optimiser: Optimiser


@dataclass(frozen=True)
class Bound:
    """A step that is bound already, as a replay buffer's are."""

    name: str
    run: Callable[[], None]
    on_device: bool = True  # it needs no host, so a graph may hold it


Step = Apply | Differentiate | Optimise | Bound
