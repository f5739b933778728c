"""The policy that a checkpoint holds, built by its stored config."""

import json

from pydantic import TypeAdapter

from runner.envs.batch import Spaces
from runner.errors import InputError
from runner.policies.policy import Policy
from runner.runs.checkpoint import Checkpoint
from runner.runs.config import AgentConfig, PlayConfig
from runner.runs.policy import build_policy, policy_size
from runner.runs.reading import env_name


def restored_policy(checkpoint: Checkpoint, config: AgentConfig) -> Policy:
    """It needs no env."""
    spaces, env = _spaces(checkpoint), env_name(checkpoint.tree)
    stored = sum(tensor.numel() for tensor in checkpoint.tensors.values())
    # Before anything is allocated.
    if spaces.observations.size > stored or policy_size(config, spaces, env).weights > stored:
        raise checkpoint.misfit()
    policy = build_policy(config, spaces)
    checkpoint.restore(policy)
    return policy


def fitting_policy(checkpoint: Checkpoint, config: PlayConfig) -> Policy:
    """For the config's env, whose parameters the user may have changed."""
    policy = restored_policy(checkpoint, config)
    if policy.spaces != config.env.spaces:
        raise InputError(
            f"the policy does not fit this env. In training, {policy.spaces}; "
            f"here, {config.env.spaces}."
        )
    return policy


def _spaces(checkpoint: Checkpoint) -> Spaces:
    try:
        spaces = TypeAdapter(Spaces).validate_python(json.loads(checkpoint.spaces))
    except ValueError:
        raise checkpoint.misfit() from None
    if not spaces.observations.fields:
        raise checkpoint.misfit()
    return spaces
