"""`bench games`: trains by self-play, and tests the agents against players from outside runner."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from runner.agents.agent import Agent
from runner.api import load
from runner.bench.measure import Row, installed, pick, progress, temporary_run
from runner.bench.peak import Peaks

_TIC_TAC_TOE, _SPEAKER = "classic/tictactoe-v3", "mpe2.simple_speaker_listener_v4"


def lost_lines(agent: Agent) -> Row:
    """Plays every sequence of moves against the greedy agent, on both sides, in PettingZoo."""
    env = import_module("pettingzoo").make("aec", _TIC_TAC_TOE)

    def results(moves: list[int], side: int) -> list[float]:
        env.reset()
        for move in moves:
            env.step(move)
        if any(env.terminations.values()):
            return [env.rewards[env.possible_agents[side]]]
        observation = env.last()[0]
        legal = np.flatnonzero(observation["action_mask"]).tolist()
        tried = [int(agent.act(observation, greedy=True))] if len(moves) % 2 == side else legal
        return [result for move in tried for result in results([*moves, move], side)]

    games = results([], 0) + results([], 1)
    return {"score": sum(result < 0 for result in games), "games": len(games)}


def wins_against_mcts(agent: Agent, games: int = 200, rollouts: int = 1000) -> Row:
    """Each opening of two moves is played from both sides. A draw does not count as a win."""
    spiel = import_module("pyspiel")
    game, results = spiel.load_game("connect_four"), []
    openings = np.random.default_rng(0).permutation([*itertools.product(range(7), repeat=2)])
    for number in range(games):
        evaluator = spiel.RandomRolloutEvaluator(1, number)
        # OpenSpiel's own example has these settings: uct_c=2, and solve=True.
        bot = spiel.MCTSBot(game, evaluator, 2.0, rollouts, 1000, True, number, False)
        state, side = game.new_initial_state(), number % 2
        moves, board = openings[number // 2 % len(openings)].tolist(), np.zeros((6, 7, 2), np.uint8)
        while not state.is_terminal():
            if moves:
                column = moves.pop(0)
            elif state.current_player() == side:
                column = int(agent.act(board, greedy=True, mask=~board[0].any(1)))
            else:
                column = bot.step(state)
            board[5 - int(board[:, column].sum()), column, int(state.current_player() != side)] = 1
            state.apply_action(column)
        results.append(state.returns()[side])
    return {"score": results.count(1) / games, "draws": results.count(0) / games}


def return_beside_random(agent: Agent, episodes: int = 200) -> Row:
    env = import_module(_SPEAKER).parallel_env()

    def mean_return(act: Callable[[Any], Any]) -> float:
        total = 0.0
        for seed in range(episodes):
            observations, _ = env.reset(seed=seed)
            while env.agents:
                observations, rewards, *_ = env.step(act(observations))
                total += statistics.fmean(rewards.values())
        return total / episodes

    random = np.random.default_rng(0)
    at_random = mean_return(lambda seen: {a: random.integers(env.action_space(a).n) for a in seen})
    return {"score": mean_return(lambda seen: agent.act(seen, greedy=True)), "random": at_random}


@dataclass(frozen=True)
class Game:
    overrides: str
    needs: str  # a module
    test: Callable[[Agent], Row]
    meaning: str  # of the test's score


GAMES = {
    "tictactoe": Game(
        f"env=pettingzoo env.id={_TIC_TAC_TOE} self_play=true", "pygame", lost_lines, "lost lines"
    ),
    "connect4": Game("env=connect4_duel", "pyspiel", wins_against_mcts, "wins against MCTS"),
    "speaker": Game(f"env=pettingzoo env.id={_SPEAKER}", "mpe2", return_beside_random, "return"),
}


def measure_games(names: Sequence[str], overrides: Sequence[str], seeds: range) -> Row:
    peaks, rows = Peaks.of_all_cores(), list[Row]()
    for name in (name for name in names if installed(GAMES[name].needs)):
        game = GAMES[name]
        for seed in seeds:
            words = [*game.overrides.split(), "device=cpu", *overrides]
            with temporary_run([*words, f"seed={seed}"]) as result:
                agent = load(result, allow_import=True)
            peaks.measure()
            row = pick(result.summary, "steps", "train_seconds", "eval_return") | game.test(agent)
            rows.append({"game": name, "seed": seed, "meaning": game.meaning, **row})
            progress(f"{name}, seed {seed}: {game.meaning} {row['score']:.4g}")
    for row in rows:
        row["scaled_seconds"] = peaks.scaled(row["train_seconds"])
    return peaks.header() | {"overrides": [*overrides], "games": rows}
