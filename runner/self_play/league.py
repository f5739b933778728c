"""The opponents during training: the current policy, a pool of its past versions and fixed ones."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runner.backends.backend import Backend
from runner.backends.steps import ActionKey
from runner.devices.transfer import CPU, Replica
from runner.envs.batch import Envs, EnvSource, Flags, Floats, Rows
from runner.envs.totals import REPORTED
from runner.policies.policy import Policy
from runner.self_play.config import RANDOM, OpponentsConfig
from runner.self_play.players import EpsilonRandomPlayer, NetworkPlayer, Player, player_for
from runner.self_play.ratings import Numbers, performance_rating
from runner.self_play.versus import Indices, Lineup

RATING = "rating"
_VERSIONS_IN_A_RUN = 40  # with opponents.interval=auto
_ACTIVE_VERSIONS = 3  # that new games draw from; each costs a call of the network in every step
_PRIOR_GAMES = 10  # drawn games against the newest version, which steady an early rating
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass
class _Version:
    """A `Player` that loads its weights into a network which all versions share."""

    weights: Floats
    shared_weights: Floats
    network: NetworkPlayer
    state_size: int

    def act(self, observations: Rows, masks: Flags, states: Floats, key: ActionKey) -> Rows:
        self.shared_weights[...] = self.weights
        return self.network.act(observations, masks, states, key)


class League:
    """The players are the pool's slots, then the current policy, and then the fixed opponents."""

    def __init__(
        self,
        config: OpponentsConfig,
        policy: Policy,
        fixed: Mapping[str, Policy | None],
        envs: Envs,
        source: EnvSource,
        backend: Backend,
        total_steps: int,
    ) -> None:
        self._config, self._seed, size = config, envs.seed, config.pool_size
        automatic = total_steps // _VERSIONS_IN_A_RUN
        self._interval = automatic if config.interval == "auto" else config.interval
        self._replica = Replica(policy, CPU)
        self._shared = shared = self._replica.flat.numpy()
        self._pool = np.zeros((size, len(shared)), np.float32)
        self._current = shared.copy()
        self._ratings, self._games, self._points = np.zeros((3, size))  # of each slot
        self._active = np.zeros(_ACTIVE_VERSIONS, np.int64)
        self._added = np.zeros(2, np.int64)  # how many versions so far, and the newest one's step

        network = NetworkPlayer(self._replica.module, backend, envs.count)
        players: list[Player] = [
            _Version(weights, shared, network, policy.state_size)
            for weights in (*self._pool, self._current)
        ]
        if config.random_moves:  # not for the past versions, since that would inflate the rating
            players[-1] = EpsilonRandomPlayer(players[-1], envs.spaces.actions, config.random_moves)
        players += [player_for(p, envs.spaces.actions, backend, envs.count) for p in fixed.values()]
        self._metrics = {
            size + number: f"score_vs_{RANDOM if name == RANDOM else f'fixed_{number}'}"
            for number, name in enumerate(fixed, 1)
        }
        self._totals: Any = Counter()
        worlds, teams = envs.count // source.agents, max(source.teams) + 1
        # Worlds that differ only in the learner's side get the same opponent.
        self._places = (np.arange(worlds) // teams) / -(-worlds // teams)
        self.lineup = Lineup(players, np.full(worlds, size), self._count_games, self._take_totals)

    def prepare(self, update: int, steps: int) -> None:
        """Call it before each update. It takes the policy's weights, and chooses the opponents."""
        self._replica.refresh()
        self._current[...] = self._shared
        count, newest_step = self._added
        if self._config.past_share and (not count or steps - newest_step >= self._interval):
            self._add_version(steps)

        config, fixed = self._config, [*self._metrics]
        players = [*self._active, *fixed, config.pool_size]
        shares = [config.past_share / len(self._active)] * len(self._active)
        shares += [config.fixed_share / len(fixed) for _ in fixed]
        # The places shift in each update, so that even a few worlds meet everyone in proportion.
        places = (self._places + update * _GOLDEN_RATIO) % 1
        chosen = np.searchsorted(np.cumsum(shares), places, "right")
        self.lineup.next_players[...] = np.array(players)[chosen]

    def _add_version(self, steps: int) -> None:
        """The new version replaces the oldest. It is active, with others that are drawn."""
        count, size = int(self._added[0]), self._config.pool_size
        slot, rating = count % size, self.rating if count else 0.0
        self._pool[slot], self._ratings[slot] = self._current, rating
        self._games[...] = self._points[...] = 0
        self._games[slot], self._points[slot] = _PRIOR_GAMES, _PRIOR_GAMES / 2
        self._added[...] = count + 1, steps
        random = np.random.default_rng([self._seed, count])
        self._active[...] = slot, *random.integers(min(count + 1, size), size=_ACTIVE_VERSIONS - 1)

    @property
    def rating(self) -> float:
        """From the games against the pool since its newest version. The first version has 0."""
        return performance_rating(self._ratings, self._games, self._points.sum())

    def _count_games(self, players: Indices, scores: Numbers) -> None:
        size, count = self._config.pool_size, len(self.lineup.players)
        games, points = np.bincount(players, None, count), np.bincount(players, scores, count)
        self._games += games[:size]
        self._points += points[:size]
        self._add("score_vs_past", points[:size].sum(), games[:size].sum())
        for player, name in self._metrics.items():
            self._add(name, points[player], games[player])

    def _add(self, metric: str, total: float, games: float) -> None:
        if games:
            self._totals.update({metric: float(total), REPORTED + metric: float(games)})

    def _take_totals(self) -> dict[str, float]:
        if games := self._totals[f"{REPORTED}score_vs_past"]:
            self._add(RATING, games * self.rating, games)
        totals, self._totals = self._totals, Counter()
        return dict(totals)

    def state(self) -> dict[str, Tensor]:
        names = ("pool", "ratings", "games", "points", "active", "added")
        return {name: torch.from_numpy(getattr(self, f"_{name}")) for name in names}
