"""Observations, in the forms that envs give them."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import runner
from runner.envs.observations import SpaceError
from runner.envs.python.spaces import observations_of
from tests.envs.test_python_envs import HERE, QUICK_LEARNING


def box(*shape):
    return spaces.Box(0, 9, shape)


@pytest.mark.parametrize(
    ("space", "given", "row"),
    [
        (box(1), 7, [7]),
        (box(), np.array([7]), [7]),
        (box(2), [[7, 8]], [7, 8]),
        (box(2, 2), [5, 6, 7, 8], [5, 6, 7, 8]),
        (box(4), [[5, 6], [7, 8]], [5, 6, 7, 8]),
        (box(2, 2, 1), [[5, 6], [7, 8]], [5, 6, 7, 8]),
        (box(2), np.array([7, 1.5], object), [7, 1.5]),
        (spaces.Discrete(3), np.array([1]), [0, 1, 0]),
        (spaces.Dict(a=box(1), b=spaces.Discrete(2)), {"a": 7, "b": True}, [7, 0, 1]),
    ],
)
def test_the_right_number_of_values_is_accepted(space, given, row):
    observations, rows = observations_of(space), np.zeros((3, len(row)), "f")
    observations.write(given, rows[0])
    observations.write_each([given, given], rows[1:])
    assert rows.tolist() == [row] * 3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((3, 2)), r"shape \[2, 3\], not \[3, 2\]"),
        (7, r"shape \[2, 3\], not \[\]"),
        (np.full((2, 3), "1", object), "array of numbers"),
        (np.full((2, 3), None), "array of numbers"),
    ],
)
def test_swapped_axes_and_values_that_are_not_numbers_are_refused(given, message):
    with pytest.raises(SpaceError, match=message):
        observations_of(box(2, 3)).write(given, np.zeros(6, "f"))


class Sentences(gymnasium.Space):
    def __init__(self):
        super().__init__(dtype=str)


class Grid(gymnasium.Env):
    """Has MiniGrid's spaces. One cell's code is the action that is rewarded."""

    observation_space = spaces.Dict(
        direction=spaces.Discrete(4),
        image=spaces.Box(0, 255, (7, 7, 3), np.uint8),
        mission=Sentences(),
    )
    action_space = spaces.Discrete(3)

    def __init__(self, unit=1):
        self.unit = unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        image, self.code = np.ones((7, 7, 3), np.uint8), self.np_random.integers(3)
        image[3, 5, 0] = self.code * self.unit
        self.seen = {"direction": 0, "image": image, "mission": "open the door"}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.code), True, False, {}


def test_text_is_left_out_with_a_note_and_small_codes_are_learnt(train):
    result = train(*QUICK_LEARNING, "eval.episodes=16", env=Grid)
    assert any("observation['mission'] is text" in text for text in result.summary["notices"])
    assert result.eval_return == 1
    agent, env = runner.load(result), Grid()
    assert env.step(agent.act(env.reset(seed=0)[0]))[1] == 1
    assert agent.policy.scaling.scale[4:].min() > 0.1


def test_pixels_keep_the_scale_of_their_bound(train):
    result = train(*HERE, "total_steps=1", "eval.episodes=0", env=lambda: Grid(100))
    assert runner.load(result).policy.scaling.scale[4:].tolist() == pytest.approx([1 / 255] * 147)


def test_an_observation_of_only_text_is_refused():
    with pytest.raises(SpaceError, match="only text"):
        observations_of(spaces.Dict(mission=spaces.Text(9)))


@pytest.mark.parametrize("last", [0.5, 3e38, np.nan, -np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_short_cut_for_vectors_writes_and_refuses_as_the_general_path_does(last, dtype):
    def outcome(space, observations):
        rows = np.zeros((2, 3), np.float32)
        try:
            observations_of(space).write_each(observations, rows)
        except SpaceError as error:
            return str(error).replace("['x']", "")
        return rows.tolist()

    box, given = spaces.Box(-np.inf, np.inf, (3,)), [*np.array([[1, 2, 3], [4, 5, last]], dtype)]
    assert outcome(box, given) == outcome(spaces.Dict(x=box), [{"x": row} for row in given])
