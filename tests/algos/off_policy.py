"""Off-policy algorithms on the probe env, built without a run."""

from dataclasses import replace
from functools import cache

from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.notices import ignore_note
from tests.building import make_envs, random_policy


@cache
def _part(name):
    return check_run(
        compose_tree([f"algo={name}", "env=probe", "recipe=none"]), ignore_note
    ).config.algo


def make_algo(name, backend, env=None, network=None, kind=None, seed=0, **changes):
    """The policy has random weights, which are the same for any backend."""
    part, envs = _part(name), make_envs("probe", 10, seed, **env or {})
    optimiser = replace(part.config.optimiser, max_gradient_norm=None, epsilon=1e-4)
    config = replace(
        part.config, **{"learning_starts": 0, "capacity": 500, "optimiser": optimiser} | changes
    )
    actions = replace(envs.spaces.actions, readout=config.readout(envs.spaces))
    network = network or {"width": 16, "depth": 1}
    policy = random_policy(envs.spaces.observations, actions, seed=seed, **network)
    return (kind or part.target)(config, policy.to(backend.device), envs, backend), policy
