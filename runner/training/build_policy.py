"""Builds the policy that a config describes."""

from runner.devices.global_state import seeded
from runner.envs.batch import Spaces
from runner.envs.observations import SpaceError
from runner.errors import InputError
from runner.policies.check_network import check_network
from runner.policies.policy import Policy
from runner.policies.scaling import Scaling
from runner.policies.size import Size
from runner.training.run_config import AgentConfig


def build_policy(config: AgentConfig, spaces: Spaces) -> Policy:
    with seeded(config.seed):  # also one thread: orthogonal init rounds by the thread count
        scaling = Scaling(config.policy.scaling, spaces.observations)
        return Policy(scaling, config.policy.build(spaces), spaces)


def policy_size(config: AgentConfig, spaces: Spaces, env: str) -> Size:
    """Also refuses a network that does not fit the env."""
    try:
        if callable(getattr(config.policy.config, "size", None)):
            size: Size = config.policy.config.size(spaces)
            return size
        with seeded(config.seed):
            return check_network(config.policy.build(spaces), spaces)
    except SpaceError as mismatch:
        raise InputError(f"for the env {env}, {mismatch}.") from None
