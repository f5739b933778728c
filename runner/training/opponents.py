"""Checks the opponents that a config asks for, loads them, and puts them into the envs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from runner.backends.backend import Backend
from runner.envs.batch import Envs
from runner.errors import ConflictError, InputError
from runner.policies.policy import Policy
from runner.self_play.config import AUTO, RANDOM, SELF
from runner.self_play.league import League
from runner.self_play.match import Match
from runner.self_play.versus import Versus
from runner.training.run_config import PlayConfig, RunConfig


def _opponent(config: PlayConfig, key: str, name: str) -> Policy | None:
    if name == RANDOM:
        return None
    try:
        assert config.load_opponent
        policy = config.load_opponent(Path(name))
    except InputError as error:
        raise InputError(f"opponents.{key} takes `{RANDOM}` or a saved agent: {error}") from None
    if difference := policy.spaces.difference(config.env.spaces):
        raise InputError(f"the opponent {name} does not fit {config.env.label}: {difference}.")
    return policy


def evaluation_match(config: PlayConfig) -> Match | None:
    if not config.has_opponents:
        return None
    name = config.opponents.eval
    name = (RANDOM if config.self_play else SELF) if name == AUTO else name
    return Match(name, None if name == SELF else _opponent(config, "eval", name))


def fixed_opponents(config: RunConfig) -> dict[str, Policy | None]:
    names = config.opponents.fixed if config.self_play and config.opponents.fixed_share else ()
    return {name: _opponent(config, "fixed", name) for name in names}


def check_opponents(config: RunConfig, worlds: int, notice: Callable[[str], None]) -> None:
    env = config.env
    config.opponents.check(config.self_play, env.turn_based, notice)
    if not config.self_play and not config.has_opponents:
        return
    if (teams := max(env.teams) + 1) == 1:
        raise ConflictError(
            f"self_play=true needs two or more players or teams, and {env.label} has one. "
            "Leave it out, or choose a game such as env=connect4_duel.",
            {"self_play": False},
        )
    if worlds < teams:
        raise ConflictError(
            f"env.num_envs={worlds} is too few to play each of the {teams} sides. Raise it.",
            {"env.num_envs": teams},
        )
    if config.overlap:
        raise ConflictError(
            "overlap=true does not work in self-play or a turn-based game. Switch it off.",
            {"overlap": False},
        )
    if not config.self_play:
        notice(
            f"{env.label} is turn-based, and the current policy moves for every player. If the "
            "players compete, add self_play=true"
        )


def with_opponents(
    config: RunConfig, fixed: dict[str, Policy | None], envs: Envs, policy: Policy, backend: Backend
) -> tuple[Versus, League]:
    settings = config.opponents
    if not config.self_play:
        settings = replace(settings, past_share=0, random_moves=0, pool_size=1)
    league = League(settings, policy, fixed, envs, config.env, backend, config.total_steps)
    return Versus(envs, config.env, league.lineup, settings.opening), league
