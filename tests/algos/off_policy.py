"""Off-policy algorithms on the probe env, built without a run."""

from dataclasses import replace
from functools import cache

import torch

from runner.config.recipes import compose_tree
from runner.config.schema import check_run
from runner.notices import unsaid
from runner.policies.policy import Policy
from runner.policies.scaling import Scaling, ScalingConfig
from tests.building import make_envs, network_of


@cache
def _part(name):
    return check_run(compose_tree([f"algo={name}", "env=probe", "recipe=none"]), unsaid).config.algo


def make_algo(name, backend, env=None, network=None, kind=None, **changes):
    """The policy has random weights, which are the same for any backend."""
    part, envs = _part(name), make_envs("probe", 10, **env or {})
    optimiser = replace(part.config.optimiser, max_gradient_norm=None, epsilon=1e-4)
    config = replace(
        part.config, **{"learning_starts": 0, "capacity": 500, "optimiser": optimiser} | changes
    )
    actions = replace(envs.spaces.actions, readout=config.readout(envs.spaces))
    spaces = replace(envs.spaces, actions=actions)
    torch.manual_seed(0)
    scaling = Scaling(
        ScalingConfig("fixed", (0.3,), (1.5 / spaces.observations.fields[0].high,), None),
        spaces.observations,
    )
    policy = Policy(scaling, network_of(spaces, **network or {"width": 16, "depth": 1})[0], spaces)
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.normal_(0, parameter.shape[-1] ** -0.5 if parameter.dim() > 1 else 0.3)
    return (kind or part.target)(config, policy.to(backend.device), envs, backend), policy
