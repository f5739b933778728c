"""Plays saved agents against each other. See docs/self-play.md."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Annotated

from runner.agents.loading import policy_for_env
from runner.backends.backend import Backend
from runner.config.saved import checkpoint_config
from runner.config.values import Checker
from runner.devices.compute import torch_defaults
from runner.envs.batch import Factory
from runner.errors import InputError
from runner.notices import Notices, progress_lines
from runner.policies.policy import Policy
from runner.ranges import Range
from runner.self_play.config import RANDOM
from runner.self_play.match import Match
from runner.self_play.ratings import score_interval
from runner.storage.checkpoint import read
from runner.text_table import text_table
from runner.training.evaluation import evaluate
from runner.training.hardware_options import acting_hardware
from runner.training.run_config import AgentConfig, PlayConfig


@dataclass(frozen=True)
class Record:
    """An agent's games against one opponent, or against all if `opponent` is None."""

    agent: str
    opponent: str | None
    wins: float
    draws: float
    losses: float

    @property
    def games(self) -> int:
        return round(self.wins + self.draws + self.losses)

    @property
    def score(self) -> float:
        return (self.wins + self.draws / 2) / self.games

    @property
    def interval(self) -> tuple[float, float]:
        return score_interval(self.score, self.games)

    def cells(self) -> dict[str, str]:
        counts = {name: f"{getattr(self, name):g}" for name in ("wins", "draws", "losses")}
        return {
            "agent": self.agent,
            "opponent": self.opponent or "all",
            **counts,
            "score": f"{self.score:.1%}",
            "95% interval": "{:.1%} to {:.1%}".format(*self.interval),
        }


@dataclass(frozen=True)
class Standings:
    matches: list[Record]  # one for each pair

    @property
    def totals(self) -> list[Record]:
        """Each agent's record against all the others, best first."""
        sums: dict[str, list[float]] = {}
        for match in self.matches:
            counts = [match.wins, match.draws, match.losses]
            for name, own in ((match.agent, counts), (str(match.opponent), counts[::-1])):
                sums[name] = [a + b for a, b in zip(sums.get(name, [0, 0, 0]), own, strict=True)]
        records = [Record(name, None, *counts) for name, counts in sums.items()]
        return sorted(records, key=lambda record: -record.score)

    def __str__(self) -> str:
        tables = [self.matches, self.totals] if self.matches[1:] else [self.matches]
        left = ("agent", "opponent")
        return "\n\n".join(text_table([row.cells() for row in rows], left) for rows in tables)


def tournament(
    agents: Sequence[str | os.PathLike[str]],
    *overrides: str,
    games: int = 200,
    opening: int = 0,
    env: Factory | None = None,
    allow_import: bool = False,
) -> Standings:
    """Plays each pair of agents, as `python -m runner tournament` does.

    An agent is a run folder, a checkpoint or "random". The first saved one gives the env, and
    `overrides` are those of `runner.evaluate`. Games start with up to `opening` random moves.
    """
    checker, notices = Checker(), Notices()
    games = checker.check("games", games, Annotated[int, Range(2, 10**7)])
    opening = checker.check("opening", opening, Annotated[int, Range(0, 1000)])
    checker.report(notices)
    names = [] if isinstance(agents, str | os.PathLike) else [os.fspath(each) for each in agents]
    if len(names) < 2 or len({*names}) < len(names):
        raise InputError(f"a tournament needs two or more different agents. One may be `{RANDOM}`.")
    for word in overrides:
        if word.lstrip("+").startswith(("eval.episodes=", "opponents.")):
            raise InputError(f"a tournament does not use {word}. It takes --games and --opening.")
    checkpoints = {name: read(Path(name)) for name in names if name != RANDOM}
    first = next(iter(checkpoints.values()))
    config = checkpoint_config(first, PlayConfig, overrides, allow_import, notices, env)
    source = config.env
    if (teams := max(source.teams) + 1) == 1:
        raise InputError(f"{source.label} has one player or team. Name a game, as env=pong_duel.")
    if opening and not source.turn_based:
        raise InputError(f"--opening is for turn-based games, and {source.label} is not one.")
    if games % teams:
        notices(f"each pair plays {(games := games - games % -teams)} games, equally many a side")
    if config.eval.greedy and source.turn_based and not opening:
        notices("greedy agents may repeat one game, which the intervals ignore. Add --opening 4")
    source.check(notices)

    policies: dict[str, Policy] = {}
    for name, checkpoint in checkpoints.items():
        own = checkpoint_config(checkpoint, AgentConfig, (), allow_import, notices)
        try:
            policies[name] = policy_for_env(checkpoint, replace(config, policy=own.policy))
        except InputError as error:
            raise InputError(f"for {name}, {error}") from None
    hardware = acting_hardware(config, notices, next(iter(policies.values())))
    settings, records = replace(config.eval, episodes=games), []
    for agent, opponent in combinations(sorted(names, key=RANDOM.__eq__), 2):
        backend = Backend(config.backend, hardware, notices)
        match = Match(opponent, policies.get(opponent), opening)
        with torch_defaults():
            shares = evaluate(
                policies[agent],
                source,
                settings,
                config.seed,
                backend,
                notices,
                episodes_in_training=1,  # so that a long game is not taken to be endless
                show_progress=progress_lines(),
                match=match,
            ).metrics
        counts = (round(games * shares.get(name, 0), 6) for name in ("wins", "draws", "losses"))
        records.append(Record(agent, opponent, *counts))
    return Standings(records)
