"""The module that every format exports: it maps the env's observations to greedy actions."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from runner.envs.actions import Actions
from runner.envs.leaves import Key, Leaf
from runner.envs.observations import Field, Observations
from runner.errors import InputError
from runner.policies.policy import Policy

_DTYPES = {"float32": torch.float32, "uint8": torch.uint8, "one_hot": torch.int64}


@dataclass(frozen=True)
class Port:
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]  # for one env


def _names(prefix: str, paths: Iterable[tuple[Key, ...]]) -> list[str]:
    """Names each array by the letters and digits of its keys."""
    names: list[str] = []
    for path in paths:
        words = re.findall(r"[A-Za-z0-9]+", " ".join(map(str, path)))
        name = stem = "_".join([prefix, *words])[:56]
        for number in range(2, len(names) + 2):
            name = f"{stem}_{number}" if name in names else name
        names.append(name)
    return names


def observation_ports(observations: Observations) -> list[Port]:
    """Returns an input for each array of an observation."""
    fields = observations.fields
    pairs = zip(_names("observation", (field.path for field in fields)), fields, strict=True)
    return [Port(name, _DTYPES[field.kind], field.shape) for name, field in pairs]


def action_leaves(actions: Actions) -> dict[str, Leaf]:
    """Returns the arrays of an action, by the names of their outputs."""
    leaves = [leaf for leaf in actions.leaves if leaf.size]
    return dict(zip(_names("action", (leaf.path for leaf in leaves)), leaves, strict=True))


def require_finite(policy: Policy) -> None:
    for name, tensor in policy.named_parameters():
        if not tensor.isfinite().all():
            raise InputError(f"the weights {name} are not finite. Export an earlier checkpoint.")


class Greedy(nn.Module):
    """`inputs` and `outputs` describe the tensors of `forward`, which are all `[env, ...]`."""

    bounds: Tensor
    firsts: Tensor

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        space, state = policy.spaces.actions, (policy.state_size,)
        self.inputs = observation_ports(policy.spaces.observations)
        self.inputs += [Port("mask", torch.bool, (space.mask_size,))] * space.masked
        self.inputs += [Port("state", torch.float32, state)] * any(state)
        self.outputs = [*action_leaves(space), *["next_state"] * any(state)]
        if space.choices:
            self.register_buffer("firsts", torch.tensor(space.firsts or (0,)))
        if space.continuous_parts:
            self.register_buffer("bounds", torch.from_numpy(space.inner_bounds()))

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        policy = self.policy
        given = {port.name: tensor for port, tensor in zip(self.inputs, inputs, strict=True)}
        fields = policy.spaces.observations.fields
        rows = torch.cat([_features(f, x) for f, x in zip(fields, inputs, strict=False)], 1)
        # This bypasses the policy's `forward`, whose `len` would fix the number of envs.
        scaled = policy.scaling(rows)
        if policy.state_size:
            starts = torch.zeros_like(scaled[None, :, 0], dtype=torch.bool)
            outputs, _, state, *_ = policy.network(scaled[None], given["state"], starts)
            outputs = outputs[0]
        else:
            outputs, *_ = policy.network(scaled)
        actions = policy.choice(outputs, given.get("mask")).likeliest()
        results = [*self._leaves(actions), *([state] if policy.state_size else [])]
        return tuple(results) if results[1:] else results[0]

    def _leaves(self, actions: Tensor) -> list[Tensor]:
        """The torch form of `Actions.for_env` and `Actions.as_declared`."""
        space, leaves = self.policy.spaces.actions, []
        if space.choices:
            chosen = actions[:, : len(space.choices)].long() + self.firsts
        if space.continuous_parts:
            low, high, centre, radius = self.bounds.unbind()
            controls = centre + radius * actions[:, len(space.choices) :]
            controls = torch.minimum(torch.maximum(controls, low), high)
        for leaf in action_leaves(space).values():
            discrete = leaf.kind == "discrete"
            values = chosen[:, leaf.parts] if discrete else controls[:, space.controls_of(leaf)]
            values = values.round().long() if leaf.kind == "rounded" else values
            leaves.append(values.reshape(-1, *leaf.shape))
        return leaves


def _features(field: Field, values: Tensor) -> Tensor:
    values = values.reshape(-1, math.prod(field.shape))
    if field.kind == "one_hot":
        # For each feature: the index of its element, and the value that sets it to 1.
        elements = torch.tensor([i for i, count in enumerate(field.counts) for _ in range(count)])
        spans = zip(field.firsts, field.counts, strict=True)
        codes = torch.tensor([first + step for first, count in spans for step in range(count)])
        values = values.index_select(1, elements) == codes
    return values.float()
