"""Scores a policy by the first episode of each of many fresh envs.

Taking the first episodes to finish would favour the short ones.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from runner import heartbeat
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.devices.transfer import Replica
from runner.envs.batch import EnvSource, Flags
from runner.policies.policy import Policy
from runner.ranges import Count, Range
from runner.training.confidence import interval
from runner.training.torch_state import let_other_threads_run, seeded

Steps = Annotated[int, Range(1, 10**15)]
Sums = NDArray[np.float64]

# An env's index selects its random numbers. Training's envs count from 0, so these are unseen.
FINAL_ENVS = 2**31
# Evaluations during the run use other envs, so that picking the best does not bias its score.
INTERVAL_ENVS = 2**31 + 2**30
_HORIZON = 32


@dataclass(frozen=True)
class EvalConfig:
    episodes: Annotated[int, Range(0, 10**7)]
    greedy: bool
    max_steps: Count
    interval: Steps | None = None


@dataclass(frozen=True)
class Score:
    """Describes raw returns, with no clipping or scaling."""

    episodes: int
    mean: float
    deviation: float
    interval: list[float] | None  # 95%, of the mean; None for one episode
    mean_length: float

    def __str__(self) -> str:
        ends = " (95%: {:.5g} to {:.5g})".format(*self.interval) if self.interval else ""
        return f"{self.mean:.5g}{ends} over {self.episodes:,} episodes"


def _add_rollout(
    rollout: Rollout, steps: int, playing: Flags, returns: Sums, lengths: Sums
) -> None:
    """Adds the rollout's first `steps` to the episodes that are still `playing`, `[env]`."""
    envs = np.flatnonzero(playing)
    rewards, terminated, truncated, unfinished, idle = (
        getattr(rollout, name).cpu().numpy()[:steps, envs]
        for name in ("rewards", "terminated", "truncated", "unfinished", "idle")
    )
    ended = (terminated | truncated) & ~unfinished
    playing[envs] = running = ~ended.any(0)
    last = np.where(running, len(ended), ended.argmax(0))
    counted = np.arange(len(ended))[:, None] <= last  # [time, env]
    returns[envs] += np.where(counted, rewards, 0).sum(0, dtype=np.float64)
    lengths[envs] += (counted & ~idle).sum(0)


def evaluate(
    policy: Policy,
    env: EnvSource,
    config: EvalConfig,
    seed: int,
    backend: Backend,
    notice: Callable[[str], None],
    first_index: int = FINAL_ENVS,
) -> Score:
    returns, lengths = np.zeros((2, config.episodes * env.agents))
    first_env = -(-first_index // env.agents)
    with seeded(seed):
        policy = Replica(policy, backend.device).module
        for first in range(0, config.episodes, env.evaluation_envs):
            count = min(env.evaluation_envs, config.episodes - first)
            envs = env.make(count, seed, first_env + first, backend.actor_cores.pool)
            rows = slice(first * env.agents, (first + count) * env.agents)
            rollout = Rollout.zeros(
                _HORIZON, envs.count, envs.spaces, backend.device, policy.state_size
            )
            playing, step = np.ones(envs.count, np.bool_), 0
            collect = backend.collect(Collect(policy, envs, rollout, config.greedy, playing))
            with closing(envs), backend.running():
                while playing.any() and step < config.max_steps:
                    let_other_threads_run()
                    collect(step)
                    heartbeat.beat()
                    _add_rollout(
                        rollout, config.max_steps - step, playing, returns[rows], lengths[rows]
                    )
                    step += _HORIZON
            backend.meters.forget_envs()
            backend.release()
            if playing.any():
                notice(f"some episodes are scored unfinished, at eval.max_steps={config.max_steps}")

    returns = returns.reshape(config.episodes, -1).mean(1)  # an env's agents are not independent
    deviation = float(returns.std(ddof=1)) if config.episodes > 1 else 0.0
    return Score(
        config.episodes, float(returns.mean()), deviation, interval(returns), float(lengths.mean())
    )
