"""Scores any library's agent in a Gymnasium env, on the same episodes."""

import statistics
from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium

Act = Callable[[Any, dict[str, Any]], Any]
_FIRST_SEED = 2**30  # no training uses it


def mean_return(env: gymnasium.Env[Any, Any], act: Act, episodes: int) -> float:
    """`act` maps one observation and its info to an action. The env is closed afterwards."""
    returns = [0.0] * episodes
    with closing(env):
        for episode in range(episodes):
            (observation, info), ended = env.reset(seed=_FIRST_SEED + episode), False
            while not ended:
                observation, reward, terminated, truncated, info = env.step(act(observation, info))
                returns[episode] += float(reward)
                ended = terminated or truncated
    return statistics.fmean(returns)
