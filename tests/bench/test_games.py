"""The outside players of `bench games`, against agents whose strength is known."""

import functools
import json
from types import SimpleNamespace

import numpy as np
import pytest

from runner.bench.games import lost_lines, wins_against_mcts
from runner.cli.main import main

LINES = ["012", "345", "678", "036", "147", "258", "048", "246"]


@functools.cache
def minimax(own, other):
    """Returns the value for the player to move, and its best move."""
    if any({*map(int, line)} <= other for line in LINES):
        return -1, None
    free = {*range(9)} - own - other
    return max(((-minimax(other, own | {move})[0], move) for move in free), default=(0, None))


def test_only_a_perfect_player_loses_no_line_of_tic_tac_toe():
    pytest.importorskip("pettingzoo", "1.28")

    def perfect(seen, greedy):
        planes = seen["observation"].reshape(9, 2).T
        return minimax(*(frozenset(np.flatnonzero(plane).tolist()) for plane in planes))[1]

    assert lost_lines(SimpleNamespace(act=perfect))["score"] == 0
    first_free = SimpleNamespace(act=lambda seen, greedy: seen["action_mask"].argmax())
    assert lost_lines(first_free)["score"] > 10


def test_the_leftmost_column_loses_to_tree_search():
    pytest.importorskip("pyspiel")
    agent = SimpleNamespace(act=lambda board, greedy, mask: mask.argmax())
    assert wins_against_mcts(agent, games=10, rollouts=200)["score"] == 0


@pytest.mark.slow
@pytest.mark.long
def test_the_command_scores_an_agent(tmp_path, capsys):
    pytest.importorskip("pettingzoo", "1.28")
    words = ["total_steps=1", "env.workers=0", "algo.epochs=1", "eval.episodes=4"]
    options = ["--only", "tictactoe", "--seeds", "1", "--json", str(tmp_path / "games.json")]
    assert main(["bench", "games", *words, *options]) == 0
    (row,) = json.loads((tmp_path / "games.json").read_text())["games"]
    assert 0 < row["score"] < row["games"]
    assert "lost lines" in capsys.readouterr().out
