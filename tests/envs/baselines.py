"""Scores a scripted or a random policy on a built-in env."""

from pathlib import Path

import numpy as np
from omegaconf import OmegaConf


def threshold(name):
    return OmegaConf.load(Path(__file__).parents[2] / f"conf/env/{name}.yaml").solved_at


def first_returns(envs, act):
    """Returns each agent's return in its first episode. `act` takes the observations and info."""
    observations, info = envs.reset()
    returns, playing = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    while playing.any():
        observations, rewards, terminated, truncated, info = envs.step(act(observations, info))
        returns += playing * rewards
        playing &= ~(terminated | truncated)
    return returns
