"""Scores any library's agent in a Gymnasium env, on the same episodes."""

import statistics
from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium

_FIRST_SEED = 2**30  # no training uses it


def mean_return(env: gymnasium.Env[Any, Any], act: Callable[[Any], Any], episodes: int) -> float:
    """`act` maps one observation to its action. The env is closed afterwards."""
    returns = [0.0] * episodes
    with closing(env):
        for episode in range(episodes):
            (observation, _), ended = env.reset(seed=_FIRST_SEED + episode), False
            while not ended:
                observation, reward, terminated, truncated, _ = env.step(act(observation))
                returns[episode] += float(reward)
                ended = terminated or truncated
    return statistics.fmean(returns)
