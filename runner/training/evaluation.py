"""Scores a policy by the first episode of each of many fresh envs.

Taking the first episodes to finish would favour the short ones.
"""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from runner import heartbeat
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.devices.global_state import let_other_threads_run, seeded
from runner.devices.transfer import Replica
from runner.envs.batch import Envs, EnvSource, Flags
from runner.envs.python.config import PythonEnvConfig, worlds_at_once
from runner.envs.python.envs import PythonEnvs, closing_envs
from runner.envs.totals import means, role_metric
from runner.notices import counted, ignore_note
from runner.policies.policy import Policy
from runner.ranges import Count, Range
from runner.self_play.match import Match
from runner.self_play.versus import Versus, largest_team
from runner.training.confidence import interval

Steps = Annotated[int, Range(1, 10**15)]
Sums = NDArray[np.float64]

# An env's index selects its random numbers. Training's envs count from 0, so these are unseen.
FINAL_ENVS = 2**31
# Evaluations during the run use other envs, so that picking the best does not bias its score.
INTERVAL_ENVS = 2**31 + 2**30
_HORIZON = 32
# With eval.max_steps=auto, episodes are cut after the first number of steps. An env is taken to be
# endless after the second, which is whole rollouts so that the evaluation can go on from there.
_MAX_STEPS, _ENDLESS_STEPS = 100_000, 320 * _HORIZON


@dataclass(frozen=True)
class EvalConfig:
    episodes: Annotated[int, Range(0, 10**7)]
    greedy: bool
    max_steps: Literal["auto"] | Count
    interval: Steps | None = None

    @property
    def longest_episode(self) -> int:
        return _MAX_STEPS if self.max_steps == "auto" else self.max_steps


@dataclass(frozen=True)
class Score:
    """Describes raw returns, with no clipping or scaling."""

    episodes: int
    mean: float
    deviation: float
    interval: list[float] | None  # 95%, of the mean; None for one episode
    mean_length: float
    metrics: dict[str, float] = field(default_factory=dict)  # the means of the env's own
    opponent: str | None = None  # in self-play or a turn-based game

    @property
    def means(self) -> dict[str, float]:
        return {"return": self.mean, "length": self.mean_length} | self.metrics

    def metrics_line(self) -> str:
        return ", ".join(f"{name} {mean:.5g}" for name, mean in self.metrics.items())

    def __str__(self) -> str:
        ends = " (95%: {:.5g} to {:.5g})".format(*self.interval) if self.interval else ""
        against = f" against {self.opponent}" if self.opponent else ""
        return f"{self.mean:.5g}{ends} over {self.episodes:,} episodes{against}"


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
    scored = np.arange(len(ended))[:, None] <= last  # [time, env]
    returns[envs] += np.where(scored, rewards, 0).sum(0, dtype=np.float64)
    lengths[envs] += (scored & ~idle).sum(0)


def _take_games(envs: Versus, agents: int, playing: Flags, returns: Sums, lengths: Sums) -> None:
    """A rollout lacks the games that end before the learner's first move, so `envs` counts."""
    games = envs.first_games.repeat(agents, 0)[: len(returns)]
    over = np.flatnonzero(np.isfinite(games[:, 0]))
    playing[over], returns[over], lengths[over] = False, games[over, 0], games[over, 1]


def may_never_end(env: EnvSource, episodes_in_training: int) -> bool:
    declares_limit = not isinstance(env, PythonEnvConfig) or env.probed.has_time_limit
    return not (declares_limit or episodes_in_training)


def step_limit(env: EnvSource, config: EvalConfig, episodes_in_training: int) -> int:
    """Returns the number of steps within which some episode must end."""
    endless = config.max_steps == "auto" and may_never_end(env, episodes_in_training)
    return _ENDLESS_STEPS if endless else config.longest_episode


def time_limit_advice(env: EnvSource) -> str:
    if isinstance(env, PythonEnvConfig) and env.name == "pettingzoo":
        return "If the env never ends, give it a time limit"
    return "If the env never ends, give it a time limit with env.max_steps"


class Evaluator:
    """Plays the same worlds in each call of `score`, in batches that follow each other.

    Python envs stay in the same workers until `close`. With `keep` they are only reset between
    batches and calls, and otherwise they are made again. Native envs are always made again.
    """

    def __init__(
        self,
        env: EnvSource,
        config: EvalConfig,
        seed: int,
        notice: Callable[[str], None],
        first_index: int = FINAL_ENVS,
        keep: bool = False,
        match: Match | None = None,
    ) -> None:
        self._match = match
        self._env, self._config, self._seed, self._notice = env, config, seed, notice
        self._first_world, self._keep = -(-first_index // env.agents), keep
        self._envs: Envs | None = None
        self._opened = ExitStack()

    def close(self) -> None:
        self._envs = None
        self._opened.close()

    def _start(self, first: int, count: int, backend: Backend) -> Envs:
        """Python envs keep their number, so their last batch may have more than `count` worlds."""
        if isinstance(self._envs, PythonEnvs):
            self._envs.restart(self._first_world + first, self._keep)
            return self._envs
        self.close()
        made = self._env.make(
            count, self._seed, self._first_world + first, backend.actor_cores.pool
        )
        self._envs = self._opened.enter_context(closing_envs(made, self._notice))
        return made

    def score(
        self,
        policy: Policy,
        backend: Backend,
        episodes_in_training: int = 0,
        show_progress: Callable[[str], None] = ignore_note,
    ) -> Score:
        env, config, episodes = self._env, self._config, self._config.episodes
        at_once = worlds_at_once(env, env.evaluation_envs, backend.actor_cores.pool.threads)
        limit, ended = step_limit(env, config, episodes_in_training), 0
        agents = largest_team(env) if self._match else env.agents
        returns, lengths = np.zeros((2, episodes * agents))
        totals: Any = Counter()
        with seeded(self._seed):
            policy = Replica(policy, backend.device).module
            for first in range(0, episodes, at_once):
                count = min(at_once, episodes - first)
                envs = self._start(first, count, backend)
                if self._match:
                    envs = self._match.versus(envs, env, policy, backend, config.greedy)
                first_totals = envs.count_first_episodes(count)
                rows = slice(first * agents, (first + count) * agents)
                rollout = Rollout.zeros(
                    _HORIZON, envs.count, envs.spaces, backend.device, policy.state_size
                )
                playing, step, before = np.arange(envs.count) < count * agents, 0, ended
                collect = backend.collect(Collect(policy, envs, rollout, config.greedy, playing))
                with backend.running():
                    while playing.any() and step < limit:
                        let_other_threads_run()
                        collect(step)
                        heartbeat.beat()
                        _add_rollout(rollout, limit - step, playing, returns[rows], lengths[rows])
                        if isinstance(envs, Versus):
                            _take_games(envs, agents, playing, returns[rows], lengths[rows])
                        step += _HORIZON
                        ended = before + count - int(playing.sum()) // agents
                        if ended:
                            limit = config.longest_episode
                        show_progress(
                            f"evaluating: {ended:,} of {episodes:,} episodes have ended, and the "
                            f"current ones are at step {step:,}"
                        )
                totals.update(first_totals())
                backend.meters.forget_envs()
                backend.release()
                if limit < config.longest_episode:  # more batches would only take as long again
                    self._notice(
                        f"no episode ended in {limit:,} steps, so the evaluation scores "
                        f"{counted(count, 'episode')} cut at that length. {time_limit_advice(env)}."
                        " If its episodes are longer, set eval.max_steps"
                    )
                    return self._summarise(returns[rows], lengths[rows], count, totals)
                if playing.any():
                    self._notice(f"some episodes are scored unfinished, at eval.max_steps={limit}")
        return self._summarise(returns, lengths, episodes, totals)

    def _summarise(self, returns: Sums, lengths: Sums, episodes: int, totals: Any) -> Score:
        returns = returns.reshape(episodes, -1)  # [episode, agent]
        metrics = {
            name: mean
            for name, mean in means(totals).items()
            if name not in ("return", "length") and math.isfinite(mean)
        }
        if not self._match:
            by_agent, roles = returns.mean(0), self._env.spaces.roles
            metrics |= {role_metric(r.name): float(by_agent[[*r.indices]].mean()) for r in roles}
        by_episode = returns.mean(1)  # an env's agents are not independent
        return Score(
            episodes=episodes,
            mean=float(by_episode.mean()),
            deviation=float(by_episode.std(ddof=1)) if episodes > 1 else 0.0,
            interval=interval(by_episode),
            mean_length=float(lengths.mean()),
            metrics=metrics,
            opponent=self._match.name if self._match else None,
        )


def evaluate(
    policy: Policy,
    env: EnvSource,
    config: EvalConfig,
    seed: int,
    backend: Backend,
    notice: Callable[[str], None],
    episodes_in_training: int = 0,
    show_progress: Callable[[str], None] = ignore_note,
    match: Match | None = None,
) -> Score:
    """Scores the policy as a run's final evaluation does."""
    with seeded(seed), closing(Evaluator(env, config, seed, notice, match=match)) as evaluator:
        return evaluator.score(policy, backend, episodes_in_training, show_progress)
