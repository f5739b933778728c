"""The steps that an algorithm is written in, described apart from what carries them out.

A step is bound once to its tensors, and from then on reads and writes them in place.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from runner.backends.rollout import Rollout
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

    `loss(*policy(observations), **columns, **coefficients)` gives named scalars: "loss" is
    differentiated, and all of them are logged.
    """

    policy: Policy
    loss: Callable[..., Tensors]
    observations: Tensor  # [sample, feature]
    columns: Tensors  # each [sample]; an integer column holds actions
    coefficients: Tensors  # scalars, which a schedule may change in place
