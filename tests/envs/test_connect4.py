from collections import Counter

import numpy as np
import pytest

import runner


def discs(observation):
    """{(row from the top, column): 0 for the agent's disc, or 1}."""
    return {(row, column): side for row, column, side in np.argwhere(observation).tolist()}


def landings(board, rows, columns):
    """{column: the cell where a disc would land}, for the columns that have room."""
    heights = Counter(column for _, column in board)
    return {c: (rows - 1 - heights[c], c) for c in range(columns) if heights[c] < rows}


def wins(board, cell, side):
    row, column = cell
    for down, right in [(0, 1), (1, 0), (1, 1), (1, -1)]:
        line = [board.get((row + i * down, column + i * right)) for i in range(-3, 4)]
        line[3] = side
        if any(line[i : i + 4] == [side] * 4 for i in range(4)):
            return True
    return False


@pytest.mark.parametrize(("rows", "columns"), [(6, 7), (4, 4), (7, 8)])
def test_games_and_the_opponent_follow_the_plain_rules(rows, columns):
    envs = runner.make_vec("connect4", rows=rows, columns=columns)
    (observation,), info = envs.reset()
    random, seen = np.random.default_rng(0), set()
    for _ in range(1500):
        board = discs(observation)
        cells = landings(board, rows, columns)
        assert np.flatnonzero(info["action_mask"]).tolist() == list(cells)
        # Play well enough for long games and for wins.
        urgent = [c for side in (0, 1) for c in cells if wins(board, cells[c], side)]
        column = urgent[0] if urgent else random.choice(list(cells))
        (observation,), (reward,), (terminated,), (truncated,), info = envs.step([column])
        after = discs(info["final_obs"][0] if terminated else observation)

        board[cells[column]] = 0
        result, replies = int(wins(board, cells[column], 0)), landings(board, rows, columns)
        if replies and not result:
            (reply,) = after.keys() - board.keys()
            winning, blocking = ([c for c in replies.values() if wins(board, c, s)] for s in (1, 0))
            assert reply in (winning or blocking or replies.values())
            board[reply], result = 1, -bool(winning)
        assert after == board
        assert (reward, truncated) == (result, False)
        assert terminated == (result != 0 or len(board) == rows * columns)
        if terminated:
            seen.add(result)
    assert seen >= ({-1, 0, 1} if rows == 4 else {-1, 1})


def test_the_opponent_starts_half_of_the_games_in_any_column():
    observations, _ = runner.make_vec("connect4", 14_000).reset()
    assert observations[:, -1, :, 1].sum(0).tolist() == pytest.approx([1000] * 7, abs=120)
    assert observations.sum() == observations[:, -1, :, 1].sum()
    assert observations.sum((1, 2, 3)).max() == 1


def test_a_disc_into_a_full_column_loses():
    envs = runner.make_vec("connect4", 256)
    _, info = envs.reset()
    count = 0
    for _ in range(8):
        full = ~info["action_mask"][:, 0]
        _, rewards, terminated, _, info = envs.step(np.zeros(256, int))
        assert (terminated & (rewards == -1))[full].all()
        count += full.sum()
    assert count > 100


def test_the_picture_shows_yellow_for_the_agent_and_red_for_the_opponent():
    envs = runner.make_vec("connect4", render_mode="rgb_array")
    envs.reset()
    (observation,) = envs.step([1])[0]
    red, green, _ = envs.render()[0][20::40, 20::40].transpose(2, 0, 1) > 150
    assert np.array_equal(np.stack([red & green, red & ~green], -1), observation)
