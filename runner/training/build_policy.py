"""Builds the policy that a config describes."""

from runner.devices.global_state import seeded
from runner.envs.batch import Spaces
from runner.envs.observations import SpaceError
from runner.errors import InputError
from runner.policies.check_network import check_network
from runner.policies.policy import Policy
from runner.policies.roles import RoleNetworks
from runner.policies.scaling import Scaling
from runner.policies.size import Size
from runner.training.run_config import AgentConfig


def build_policy(config: AgentConfig, spaces: Spaces) -> Policy:
    with seeded(config.seed):  # also one thread: orthogonal init rounds by the thread count
        scaling = Scaling(config.policy.scaling, spaces.observations)
        networks = [config.policy.build(role.spaces) for role in spaces.roles]
        network = RoleNetworks(networks, spaces) if networks else config.policy.build(spaces)
        return Policy(scaling, network, spaces)


def policy_size(config: AgentConfig, spaces: Spaces, env: str) -> Size:
    """Also refuses a network that does not fit the env."""
    if spaces.roles:
        return sum((policy_size(config, role.spaces, env) for role in spaces.roles), Size())
    try:
        if callable(getattr(config.policy.config, "size", None)):
            size: Size = config.policy.config.size(spaces)
            return size
        with seeded(config.seed):
            return check_network(config.policy.build(spaces), spaces)
    except SpaceError as mismatch:
        raise InputError(f"for the env {env}, {mismatch}.") from None
