"""The steps that an algorithm is written in. Each describes work, and a `Backend` runs it.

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
# Maps observations and any further inputs to outputs. Some also fill an `extras` dict.
Network = Callable[..., Tensor]
ActionKey = tuple[int, int, int]  # selects random numbers: a seed, the first row's index, a step
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Collect:
    """Steps the envs until the rollout is full. Call it with each env's step count so far."""

    policy: Policy
    envs: Envs
    rollout: Rollout
    greedy: bool = False
    # `[env]`, read at each call. A backend may skip the other envs, and leave their rows stale.
    needed: Flags | None = None
    # The values are the highest legal Q-values, in place of the value head's. Bootstrap values have
    # no mask to go by, so they mean nothing in an env with masks.
    max_q: bool = False


@dataclass(frozen=True)
class Act:
    """Chooses actions for the first rows of a rollout of one step, on the CPU and with no env.

    Call it with an `ActionKey` and the number of rows. `states[1]` holds the recurrent state.
    """

    policy: Policy
    rollout: Rollout
    greedy: bool = False
    max_q: bool = False


@dataclass(frozen=True)
class Apply:
    """Calls `function(**inputs, **settings)`, and copies its results into `outputs` by name."""

    function: Callable[..., Tensors]
    inputs: Tensors
    outputs: Tensors
    settings: Mapping[str, float | bool] = field(default_factory=dict)
    # Marks a long chain of small operations, which the CPU runs faster than a device's torch ops.
    serial: bool = False


@dataclass(frozen=True)
class Gradient:
    """Sets each parameter's `.grad` for a minibatch. Call it with the minibatch's row indices.

    `loss(distribution, values, actions=..., **columns, **coefficients)` returns a dict. Its "loss"
    is differentiated, and every scalar in it is logged. For a recurrent policy, the rows must be
    whole segments: all steps of one env, and then all steps of the next.
    """

    policy: Policy
    loss: Callable[..., Tensors]
    samples: Samples
    columns: Tensors  # each [sample, ...]
    coefficients: Tensors  # scalars, which a schedule may change in place
    # Results to store. A scalar is overwritten, and a `[sample]` tensor at the minibatch's rows.
    outputs: Tensors = field(default_factory=dict)
    minibatch_size: int | None = None  # the largest minibatch; None means all the samples


@dataclass(frozen=True)
class Differentiate:
    """Sets the `.grad` of the networks that `learn` names, for one batch.

    `objective(**networks, **tensors)` returns a dict. Its first entry is minimised, and every
    scalar is logged. The networks in `learn` are in training mode, and the others in eval mode.
    If `learn` is empty, the step is only a forward pass.
    """

    objective: Callable[..., Tensors]
    networks: Mapping[str, nn.Module]  # each returns a tuple, of which `objective` sees the first
    learn: Sequence[str]
    tensors: Tensors  # each [sample, ...]
    outputs: Tensors = field(default_factory=dict)  # results to keep, each [sample]
    name: str = "gradient"


def head(function: Function) -> Function:
    """Does nothing. Users' copies of the released algorithm files mark their losses with it."""
    return function


@dataclass(frozen=True)
class Optimise:
    """Averages the gradient over the ranks, and takes an optimiser step."""

    optimiser: Optimiser


@dataclass(frozen=True)
class Bound:
    """A step that is already bound to its tensors, such as a replay buffer's sampling."""

    name: str
    run: Callable[[], None]
    on_device: bool = True  # it does not need the host, so a CUDA graph can capture it


Step = Apply | Differentiate | Optimise | Bound
