"""From a config to its policy."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from runner.devices.compute import torch_defaults
from runner.devices.cpu import torch_threads
from runner.envs.batch import Spaces
from runner.envs.observations import MisfitError
from runner.errors import InputError
from runner.policies.policy import Policy
from runner.policies.scaling import Scaling
from runner.policies.size import Size
from runner.policies.trial import try_network
from runner.training.run_config import AgentConfig


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Torch's random numbers on the CPU follow the seed, and the caller's stay as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def build_policy(config: AgentConfig, spaces: Spaces) -> Policy:
    # One thread, because LAPACK's rounding in the orthogonal start depends on their number.
    with seeded(config.seed), torch_threads(1), torch_defaults():
        scaling = Scaling(config.policy.scaling, spaces.observations)
        return Policy(scaling, config.policy.build(spaces), spaces)


def policy_size(config: AgentConfig, spaces: Spaces, env: str) -> Size:
    """Refuses a network that does not fit the env. Only one from outside is built to find out."""
    try:
        if callable(getattr(config.policy.config, "size", None)):
            size: Size = config.policy.config.size(spaces)
            return size
        with seeded(config.seed), torch_defaults():
            return try_network(config.policy.build(spaces), spaces)
    except MisfitError as misfit:
        raise InputError(f"for the env {env}, {misfit}.") from None
