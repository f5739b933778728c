"""Rebuilds the policy in a checkpoint from the config that was saved with it."""

from pathlib import Path

from runner.config.saved import checkpoint_config, saved_spaces
from runner.config.targets import is_built_in
from runner.errors import InputError
from runner.notices import ignore_note
from runner.policies.policy import Policy
from runner.storage.checkpoint import Checkpoint, read
from runner.storage.reading import env_name
from runner.training.build_policy import build_policy, policy_size
from runner.training.run_config import AgentConfig


def restored_policy(checkpoint: Checkpoint, config: AgentConfig) -> Policy:
    """Builds the policy from the spaces in the checkpoint, so no env is needed."""
    spaces, env = saved_spaces(checkpoint), env_name(checkpoint.tree)
    stored = sum(tensor.numel() for tensor in checkpoint.tensors.values())
    # Checked first, so that a damaged config cannot allocate a huge network.
    if (
        not 0 < spaces.observations.size <= stored
        or policy_size(config, spaces, env).weights > stored
    ):
        raise checkpoint.mismatch_error()
    policy = build_policy(config, spaces)
    checkpoint.restore(policy)
    return policy


def saved_opponent(own_target: str, path: Path) -> Policy:
    """An opponent may not name new code. `own_target` is the run's own network, which is loaded."""
    checkpoint = read(path)
    target = str(checkpoint.tree.get("policy", {}).get("_target_"))
    if target != own_target and not is_built_in("policy", target):
        raise InputError(
            f"{path} has the network {target}, but an opponent's must be built in, or be the "
            "run's own. `python -m runner tournament --allow-import` plays any two agents."
        )
    return restored_policy(
        checkpoint, checkpoint_config(checkpoint, AgentConfig, (), True, ignore_note)
    )
