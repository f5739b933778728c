"""Shows a game to the learner as an ordinary env, in which the opponents move by themselves."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from runner.backends.steps import ActionKey
from runner.envs.batch import Envs, EnvSource, Flags, Floats, Rows, TurnBasedEnvs
from runner.envs.goals import Goals
from runner.envs.random_play import Step
from runner.envs.totals import with_counts
from runner.errors import EnvError
from runner.self_play.players import Player, RandomPlayer

Indices = NDArray[np.int64]

_OPPONENTS_SEED = 0x5E1F_91A7  # so that their moves use other random numbers than the learner's
_MAX_MOVES, _MAX_GAMES = 100_000, 1000  # between two of the learner's moves
_OUTCOMES = ("wins", "draws", "losses")


@dataclass(frozen=True)
class Lineup:
    """Says who the opponents are. One player moves for all the opponents in a game."""

    players: Sequence[Player]
    next_players: Indices  # [world]: the player that the world's next game takes
    # Is called with the players and the learner's scores of finished games. A win is 1.
    on_games: Callable[[Indices, NDArray[np.float64]], None] = lambda players, scores: None
    take_totals: Callable[[], dict[str, float]] = dict

    @staticmethod
    def of(player: Player, worlds: int) -> "Lineup":
        return Lineup([player], np.zeros(worlds, np.int64))


def largest_team(source: EnvSource) -> int:
    """Returns how many envs the learner sees in each world."""
    return max(Counter(source.teams).values())


class Versus:
    """The `Envs` of one team in each world. World `w` gives the learner team `w % teams`.

    In a turn-based game, a step runs from one of the learner's moves to its next, and its reward
    is the sum of the learner's rewards over all those moves. Each game starts with up to `opening`
    random moves, which are nobody's transitions. With `stops`, a turn-based world makes no move
    after its first game.
    """

    def __init__(
        self, envs: Envs, source: EnvSource, lineup: Lineup, opening: int = 0, stops: bool = False
    ) -> None:
        self.inner, self._lineup = envs, lineup
        self.name, self.spaces, self.seed = envs.name, envs.spaces, envs.seed
        self.goals: Goals | None = None
        self._turns = cast(TurnBasedEnvs, envs) if source.turn_based else None
        self._stops = stops
        self._max_opening = opening if source.turn_based else 0
        self._agents, worlds = source.agents, envs.count // source.agents
        self._seat_learner(np.array(source.teams), worlds, largest_team(source))
        self.idle: Flags | None = None if envs.idle is None else np.zeros(self.count, np.bool_)
        self.unfinished: Flags | None = None if self.idle is None else self.idle.copy()

        space = envs.spaces.actions
        self._last, self._random = Step.zeros(envs), RandomPlayer(space)
        self._masks = np.ones((envs.count, space.mask_size), np.bool_)
        self._actions = space.for_env(np.zeros((envs.count, space.parts), space.dtype))
        self._movers = np.zeros(worlds, np.int64)
        self._waiting = np.zeros(self.count, np.bool_)  # rows whose transition is not complete
        self._totals: Any = Counter()
        self._has_looked = False
        # Of each world's first game: the learner's return, its moves, and `_OUTCOMES`.
        self.first_games = np.full((worlds, 2 + len(_OUTCOMES)), np.nan)

        state_size = max(player.state_size for player in lineup.players)
        self._states = np.zeros((envs.count, state_size), np.float32)  # the opponents'
        self._players = np.full(worlds, -1, np.int64)  # -1 until a game has begun
        self._openings, self._lengths = np.zeros((2, worlds), np.int64)
        self._returns = np.zeros((worlds, self._agents))
        self._rewards = np.zeros(self.count, np.float32)  # since the learner's latest move
        self._draws = np.zeros(1, np.int64)

    def _seat_learner(self, teams: Indices, worlds: int, seats: int) -> None:
        """A team that is smaller than the largest gets idle rows, which repeat its first agent."""
        first_world, count = self.inner.first_index // self._agents, int(teams.max()) + 1
        self.count, self.first_index = worlds * seats, first_world * seats
        self._team = (first_world + np.arange(worlds)) % count
        members = teams == np.arange(count)[:, None]  # [team, agent]
        self._team_means = (members / members.sum(1, keepdims=True)).T
        self._is_ours = members[self._team].ravel()
        padding = np.arange(seats) >= members.sum(1, keepdims=True)
        agents = np.argsort(~members, 1, kind="stable")[:, :seats]
        agents = np.where(padding, agents[:, :1], agents)
        self._rows = (agents[self._team] + self._agents * np.arange(worlds)[:, None]).ravel()
        self._padding = padding[self._team].ravel()

    @property
    def playing(self) -> Flags:
        """Flags the worlds that are in their first game."""
        playing: Flags = np.isnan(self.first_games[:, 0])
        return playing

    def observe(self, observations: Rows) -> None:
        self._look()
        observations[...] = self._last.observations[self._rows]

    def mask(self, legal: Flags) -> None:
        if not self._has_looked:
            self._look()
        legal[...] = self._masks[self._rows]

    def step(
        self,
        actions: Rows,
        observations: Rows,
        rewards: Floats,
        terminated: Flags,
        truncated: Flags,
        final_observations: Rows,
    ) -> None:
        if not self._has_looked:
            self._look()
        out = Step(observations, rewards, terminated, truncated, final_observations)
        terminated[...], truncated[...], self._waiting[...] = False, False, True
        self._actions[self._rows[~self._padding]] = actions[~self._padding]
        self._lengths += 1
        if not self._turns:
            self._let_opponents_choose(np.flatnonzero(~self._is_ours))
        self._move(~self.playing if self._stops else None, out)
        self._play_until_our_turn(out)
        np.copyto(rewards, self._rewards, where=self._waiting)
        self._rewards[self._waiting] = 0
        self._waiting[...] = False
        observations[...] = self._last.observations[self._rows]
        if self.inner.idle is not None and self.inner.unfinished is not None:
            self.idle = idle = self.inner.idle[self._rows] | self._padding
            self.unfinished = self.inner.unfinished[self._rows]
            self.unfinished |= idle & ~(terminated | truncated)
            rewards[idle], terminated[idle], truncated[idle] = 0, True, False

    def _look(self) -> None:
        """Reads the inner envs, which a resume may have changed, and starts the first games."""
        self._has_looked = True
        self.inner.observe(self._last.observations)
        self._read_turns()
        self._begin_games(np.flatnonzero(self._players < 0))
        self._play_until_our_turn(self._last)  # no row is waiting, so it writes nothing

    def _read_turns(self) -> None:
        if self._turns:
            self._turns.to_move(self._movers)
        if self.spaces.actions.masked:
            self.inner.mask(self._masks)

    def _play_until_our_turn(self, out: Step) -> None:
        games = 0
        for turn in range(_MAX_MOVES):
            active = self._openings > 0
            # New games finish their openings first, so that the networks get fewer, larger batches.
            if turn == 0 or not active.any():
                active |= self._movers != self._team
            active &= self.playing if self._stops else True
            if not self._turns or not len(worlds := np.flatnonzero(active)):
                return
            rows, opening = worlds * self._agents + self._movers[worlds], self._openings[worlds] > 0
            if opening.any():
                self._choose(self._random, rows[opening])
                self._openings[worlds[opening]] -= 1
            self._let_opponents_choose(rows[~opening])
            if (games := games + self._move(~active, out)) > _MAX_GAMES:
                break
        raise EnvError(
            f"in the env {self.name}, player {self._team[worlds[0]]} has had no turn in "
            f"{_MAX_GAMES:,} games or {_MAX_MOVES:,} moves. Each player must get turns, and each "
            "game must end."
        )

    def _let_opponents_choose(self, rows: Indices) -> None:
        players = self._players[rows // self._agents]
        for player in np.flatnonzero(np.bincount(players)).tolist():
            self._choose(self._lineup.players[player], rows[players == player])

    def _choose(self, player: Player, rows: Indices) -> None:
        states = self._states[rows, : player.state_size]
        observations, masks = self._last.observations[rows], self._masks[rows]
        self._actions[rows] = player.act(observations, masks, states, self._next_key())
        self._states[rows, : player.state_size] = states

    def _next_key(self) -> ActionKey:
        self._draws += 1
        return self.seed ^ _OPPONENTS_SEED, self.inner.first_index, int(self._draws[0])

    def _move(self, skipped: Flags | None, out: Step) -> bool:
        """Steps the inner envs, and returns whether any game has ended."""
        last = self._last
        last.rewards[...], last.terminated[...], last.truncated[...] = 0, False, False
        if self._turns:
            self._turns.step(self._actions, **vars(last), skipped=skipped)
        else:
            self.inner.step(self._actions, *vars(last).values())
        has_ended = self._take_results(out)
        if not (self._turns and self._stops) or self.playing.any():  # or a mask may be empty
            self._read_turns()
        return has_ended

    def _take_results(self, out: Step) -> bool:
        last, ours = self._last, self._rows
        self._returns += last.rewards.reshape(self._returns.shape)
        self._rewards += last.rewards[ours]
        if not (ended := last.terminated | last.truncated).any():
            return False

        done = np.flatnonzero(ended[ours] & self._waiting)
        out.rewards[done], self._waiting[done] = self._rewards[done], False
        out.terminated[done] = last.terminated[ours[done]]
        out.truncated[done] = last.truncated[ours[done]]
        out.final_observations[done] = last.final_observations[ours[done]]
        self._rewards[ended[ours]], self._states[ended] = 0, 0
        if self.inner.unfinished is not None:
            ended &= ~self.inner.unfinished
        if len(over := np.flatnonzero(ended[:: self._agents])):
            self._score_games(over)
            self._begin_games(over)
        return len(over) > 0

    def _score_games(self, worlds: Indices) -> None:
        """The learner beats each other team whose agents have a lower mean return."""
        by_team = self._returns[worlds] @ self._team_means
        own = by_team[np.arange(len(worlds)), self._team[worlds]]
        rivals = by_team.shape[1] - 1
        wins, losses = ((sign * (own[:, None] - by_team) > 0).sum(1) / rivals for sign in (1, -1))
        lengths, draws = self._lengths[worlds], 1 - wins - losses
        self._totals.update({"episodes": len(own), "return": own.sum(), "length": lengths.sum()})
        self._lineup.on_games(self._players[worlds], wins + draws / 2)
        if (first := self.playing[worlds]).any():
            games = np.column_stack([own, lengths, wins, draws, losses])
            self.first_games[worlds[first]] = games[first]

    def _begin_games(self, worlds: Indices) -> None:
        self._players[worlds] = self._lineup.next_players[worlds]
        self._returns[worlds], self._lengths[worlds] = 0, 0
        if self._stops:
            worlds = worlds[self.playing[worlds]]
        if self._max_opening and len(worlds):
            random = np.random.default_rng(self._next_key())
            self._openings[worlds] = random.integers(self._max_opening + 1, size=len(worlds))

    def take_totals(self) -> dict[str, float]:
        own = {name: float(self._totals.pop(name, 0)) for name in ("episodes", "return", "length")}
        return with_counts(self.inner.take_totals()) | self._lineup.take_totals() | own

    def count_first_episodes(self, worlds: int) -> Callable[[], dict[str, float]]:
        inner_totals = self.inner.count_first_episodes(worlds)

        def totals() -> dict[str, float]:
            outcomes = self.first_games[:worlds, 2:]
            sums = dict(zip(_OUTCOMES, np.nansum(outcomes, 0).tolist(), strict=True))
            games = {"episodes": float(np.isfinite(outcomes[:, 0]).sum())}
            return with_counts(inner_totals()) | with_counts(sums | games) | games

        return totals

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        self.inner.set_parameters(values)

    def state(self) -> dict[str, NDArray[Any]] | None:
        if (inner := self.inner.state()) is None:
            return None
        names = ("states", "players", "openings", "lengths", "returns", "rewards", "draws")
        return inner | {f"versus.{name}": getattr(self, f"_{name}") for name in names}

    def close(self) -> None:
        self.inner.close()
