"""The module that every format exports: it maps the env's observations to greedy actions."""

import math
import re
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from runner.envs.observations import Field, Observations
from runner.errors import InputError
from runner.policies.policy import Policy

_DTYPES = {"float32": torch.float32, "uint8": torch.uint8, "one_hot": torch.int64}


@dataclass(frozen=True)
class Port:
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]  # for one env


def observation_ports(observations: Observations) -> list[Port]:
    """Returns an input for each array of an observation, named by its key's letters and digits."""
    ports: dict[str, Port] = {}
    for field in observations.fields:
        words = re.findall(r"[A-Za-z0-9]+", " ".join(map(str, field.path)))
        name = stem = "_".join(["observation", *words])[:56]
        for number in range(2, len(ports) + 2):
            name = f"{stem}_{number}" if name in ports else name
        ports[name] = Port(name, _DTYPES[field.kind], field.shape)
    return [*ports.values()]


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
        self.outputs = ["action", *["next_state"] * any(state)]
        if space.choices:
            self.register_buffer("firsts", torch.tensor(space.firsts or (0,)))
        else:
            self.register_buffer("bounds", torch.from_numpy(space.inner_bounds()))

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        policy, space = self.policy, self.policy.spaces.actions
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
        if space.choices:
            actions = actions + self.firsts
        else:
            low, high, centre, radius = self.bounds.unbind()
            actions = torch.minimum(torch.maximum(centre + radius * actions, low), high)
        actions = actions.reshape(-1, *space.shape)
        return (actions, state) if policy.state_size else actions


def _features(field: Field, values: Tensor) -> Tensor:
    values = values.reshape(-1, math.prod(field.shape))
    if field.kind == "one_hot":
        # For each feature: the index of its element, and the value that sets it to 1.
        elements = torch.tensor([i for i, count in enumerate(field.counts) for _ in range(count)])
        spans = zip(field.firsts, field.counts, strict=True)
        codes = torch.tensor([first + step for first, count in spans for step in range(count)])
        values = values.index_select(1, elements) == codes
    return values.float()
