"""The steps that an algorithm is written in, described apart from what carries them out.

A step is bound once to its tensors, and from then on reads and writes them in place.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from runner.backends.rollout import Rollout, Samples
from runner.envs.batch import Envs
from runner.policies.policy import Policy

Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Collect:
    """Plays until the rollout is full. Called with the count of steps that each env has taken."""

    policy: Policy
    envs: Envs
    rollout: Rollout
    greedy: bool = False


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
