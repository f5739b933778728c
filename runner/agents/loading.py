"""Loads the agent in a run or a checkpoint."""

from pathlib import Path

from runner.agents.agent import Agent
from runner.config.saved import checkpoint_config
from runner.config.saved_policy import restored_policy
from runner.config.values import Checker
from runner.errors import InputError
from runner.notices import Notices
from runner.policies.policy import Policy
from runner.ranges import Seed
from runner.storage.checkpoint import Checkpoint, read
from runner.storage.reading import env_name
from runner.storage.state_dicts import read_state_dict
from runner.training.run_config import AgentConfig, PlayConfig


def load_agent(run: Path, seed: int | None, allow_import: bool) -> Agent:
    checker, notices = Checker(), Notices()
    seed = checker.check("seed", seed, Seed | None)
    checker.report(notices)
    if read_state_dict(run.expanduser()) is not None:
        raise InputError(
            f"{run} is a plain state dict, with no config. Give it to init_from=, or to the "
            "load_state_dict of a loaded agent."
        )
    checkpoint = read(run)
    config = checkpoint_config(checkpoint, AgentConfig, (), allow_import, notices)
    policy = restored_policy(checkpoint, config)
    return Agent(policy, env_name(checkpoint.tree), config.eval.greedy, seed, checkpoint)


def policy_for_env(checkpoint: Checkpoint, config: PlayConfig) -> Policy:
    """Also checks that the policy fits the env, whose parameters the user may have changed."""
    policy = restored_policy(checkpoint, config)
    if difference := policy.spaces.difference(config.env.spaces):
        raise InputError(f"the policy does not fit the env {config.env.label}: {difference}.")
    return policy
