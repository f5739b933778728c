import numpy as np
import pytest

import runner
from tests.envs.baselines import first_returns, threshold
from tests.envs.corners import corners, play_in_bounds

PIECES = ("####", "##/##", ".#./###", ".##/##.", "##./.##", "#../###", "..#/###")


def shapes_of(piece):
    """Lists a piece's different shapes in clockwise order, each as cells (x, y) with y upward."""
    picture = np.array([[cell == "#" for cell in row] for row in piece.split("/")])
    turned = (np.rot90(picture, -turns)[::-1] for turns in range(4))
    return [*dict.fromkeys(tuple(map(tuple, np.argwhere(each.T).tolist())) for each in turned)]


SHAPES = [shapes_of(piece) for piece in PIECES]


def placements(piece, width):
    """Maps each legal action to the cells of the piece, at the height of the floor."""
    return {
        turns * width + left: [(left + x, y) for x, y in shape]
        for turns, shape in enumerate(SHAPES[piece])
        for left in range(width - max(shape)[0])
    }


def dropped(well, cells):
    """Lets the cells fall one row at a time, from far above the well."""
    rise = 30
    while rise and not any((x, y + rise - 1) in well for x, y in cells):
        rise -= 1
    return {(x, y + rise) for x, y in cells}


def without_full_rows(well, width):
    full = [y for y in range(30) if all((x, y) in well for x in range(width))]
    return {(x, y - sum(row < y for row in full)) for x, y in well if y not in full}, len(full)


def features(well, width, height):
    columns = [[y for y in range(height) if (x, y) in well] for x in range(width)]
    heights = np.array([max(column, default=-1) + 1 for column in columns])
    holes = heights - [len(column) for column in columns]
    return np.concatenate([heights / height, holes / height, np.diff(heights).clip(-3, 3) / 3])


def scripted_returns(worlds, seed):
    """The script drops each piece where it comes to rest lowest, and breaks ties to the left."""
    cells = np.zeros((7, 40, 4, 2), int)  # [piece, action, cell, (x, y)]
    for piece in range(7):
        for action, placed in placements(piece, 10).items():
            cells[piece, action] = placed

    def act(observations, info):
        heights = np.rint(20 * observations[:, :10])
        x, y = np.moveaxis(cells[observations[:, -14:-7].argmax(1)], -1, 0)
        rise = (heights[np.arange(worlds)[:, None, None], x] - y).max(-1)
        return np.where(info["action_mask"], rise + y.mean(-1), np.inf).argmin(1)

    return first_returns(runner.make_vec("blocks", worlds, seed, threads=1), act)


def test_the_threshold_is_far_above_what_the_script_clears():
    assert 1 < scripted_returns(64, seed=0).mean() < threshold("blocks") / 2


@pytest.mark.parametrize(("width", "height"), [(4, 6), (10, 20), (16, 24)])
def test_games_follow_the_plain_rules(width, height):
    env, random = runner.make("blocks", width=width, height=height), np.random.default_rng(0)
    (observation, info), well = env.reset(seed=0), set()
    cleared, pieces, games = set(), set(), 0
    for _ in range(400):
        piece, following = observation[-14:].reshape(2, 7).argmax(1)
        legal = placements(piece, width)
        assert np.flatnonzero(info["action_mask"]).tolist() == [*legal]
        action = random.choice([*legal])
        if random.random() < 0.8:  # random play alone would hardly clear a row
            action = min(legal, key=lambda each: sum(y for _, y in dropped(well, legal[each])))
        well, rows = without_full_rows(well | dropped(well, legal[action]), width)
        observation, reward, terminated, _, info = env.step(action)
        assert (reward, terminated) == (rows, any(y >= height for _, y in well))
        assert np.allclose(observation[:-14], features(well, width, height))
        assert observation[-14:-7].argmax() == following
        cleared.add(rows)
        pieces.add(piece)
        if terminated:
            assert info["topped_out"] == 1
            (observation, info), well, games = env.reset(), set(), games + 1
    assert (len(pieces), games > 0) == (7, True)
    assert cleared >= ({0, 1, 2} if width == 4 else {0, 1})


def test_an_illegal_action_repeats_a_legal_one():
    wild, tame = (runner.make_vec("blocks", 64, threads=1) for _ in range(2))
    observations, _ = wild.reset()
    tame.reset()
    for _ in range(30):
        actions, legal = wild.action_space.sample(), []
        for action, piece in zip(actions, observations[:, -14:-7].argmax(1), strict=True):
            turns = action // 10 % len(SHAPES[piece])
            legal.append(10 * turns + min(action % 10, 9 - max(SHAPES[piece][turns])[0]))
        observations = wild.step(actions)[0]
        assert np.array_equal(observations, tame.step(legal)[0])


def test_the_ends_of_the_parameters_ranges_work():
    for parameters in corners("blocks", ["max_steps"]):
        play_in_bounds("blocks", parameters, 60)
