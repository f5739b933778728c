import numpy as np
import pytest

import runner


def boards(observations):
    assert (observations.sum(-1) == 1).all()
    exponents = observations.argmax(-1)
    return np.where(exponents, 2**exponents, 0)


def plain_move(board, move):
    """The board and the points after up, right, down or left."""
    rows, points = [], 0
    for row in np.rot90(board, move + 1).tolist():  # so that the move is to the left
        tiles, merged = [tile for tile in row if tile], []
        while tiles:
            tile = tiles.pop(0)
            if tiles and tiles[0] == tile:
                tile += tiles.pop(0)
                points += tile
            merged.append(tile)
        rows.append(merged + [0] * (4 - len(merged)))
    return np.rot90(rows, -move - 1), points


def plain_mask(board):
    return [(plain_move(board, move)[0] != board).any() for move in range(4)]


def test_games_follow_the_plain_rules():
    envs, random = runner.make_vec("g2048"), np.random.default_rng(0)
    (observation,), info = envs.reset()
    ends = 0
    for _ in range(1500):
        board, (mask,) = boards(observation), info["action_mask"]
        assert mask.tolist() == plain_mask(board)
        move = random.choice(np.flatnonzero(mask))
        (observation,), (reward,), (terminated,), _, info = envs.step([move])
        moved, points = plain_move(board, move)
        after = boards(info["final_obs"][0] if terminated else observation)
        new = after != moved
        assert reward == points
        assert (moved[new].tolist(), after[new].tolist()) in [([0], [2]), ([0], [4])]
        assert terminated == (not any(plain_mask(after)))
        ends += terminated
    assert ends > 5


@pytest.mark.parametrize("chance", [0, 0.1, 1])
def test_a_game_starts_with_two_tiles_anywhere_of_which_some_are_fours(chance):
    first = boards(runner.make_vec("g2048", 4096, four_chance=chance).reset()[0])
    assert ((first > 0).sum((1, 2)) == 2).all()
    assert (first > 0).mean(0) == pytest.approx(np.full((4, 4), 1 / 8), abs=0.02)
    assert (first[first > 0] == 4).mean() == pytest.approx(chance, abs=0.012)


def test_an_illegal_move_changes_nothing_but_counts_toward_the_time_limit():
    envs = runner.make_vec("g2048", 256, max_steps=2)
    before, info = envs.reset()
    stuck, moves = ~info["action_mask"].all(1), info["action_mask"].argmin(1)
    after, rewards, terminated, _, _ = envs.step(moves)
    assert stuck.any()
    assert np.array_equal((after == before).all((1, 2, 3)), stuck)
    assert not rewards[stuck].any()
    assert not terminated.any()
    assert envs.step(moves)[3].all()


def test_the_picture_shows_the_tiles():
    envs = runner.make_vec("g2048", render_mode="rgb_array")
    (board,) = boards(envs.reset()[0])
    assert np.array_equal(envs.render()[0][12::72, 12::72, 0] > 100, board > 0)
