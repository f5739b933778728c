"""The pictures of an episode, for each kind of env."""

from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from runner.agents.agent import Agent
from runner.agents.pictures.camera import camera_for
from runner.agents.pictures.episodes import Episode, play_episode
from runner.envs.native import EnvConfig
from runner.errors import InputError
from tests.building import random_policy
from tests.envs.toys import Counter, Relay, config_of


class Drawn(Counter):
    """Its picture is its episode and its step."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 7}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return self.render_mode and np.full((4, 6, 3), 10 * self.episode + self.steps, np.uint8)


class DrawnRelay(Relay):
    def render(self):
        return np.full((4, 6, 4), 3 - len(self.agents), np.uint8)


class Seeing(Counter):
    observation_space = spaces.Box(0, 255, (2, 16, 20), np.uint8)

    def observe(self):
        return np.stack([np.full((16, 20), value, np.uint8) for value in (99, self.steps)])


def vector(mode):
    return lambda num_envs, render_mode=None: SyncVectorEnv(
        [lambda: Drawn(render_mode)] * num_envs, autoreset_mode=mode
    )


class Album(list):
    def add_step(self, draw, so_far):
        self.append(draw())

    def add_end(self, picture, episode):
        self.append(picture)


def watched(env, notice=pytest.fail, max_steps=99):
    agent = Agent(random_policy(env.spaces.observations, env.spaces.actions, 4, 1), "", True, 0)
    return play_episode(agent, camera_for(env, notice), album := Album(), 0, 0, max_steps), album


@pytest.mark.parametrize(
    ("factory", "last"),
    [
        (Drawn, 3),
        (lambda: Drawn("rgb_array"), 3),
        (DrawnRelay, 3),
        (vector(AutoresetMode.NEXT_STEP), 3),
        (vector(AutoresetMode.DISABLED), 3),
        (vector(AutoresetMode.SAME_STEP), 2),
    ],
)
def test_an_episode_ends_on_its_own_last_picture_and_never_on_the_next_ones_first(factory, last):
    episode, album = watched(config_of(factory))
    assert (episode.steps, episode.finished) == (3, True)
    np.testing.assert_array_equal(album, [np.full((4, 6, 3), n) for n in (0, 1, 2, last)])


def test_an_episode_is_cut_at_max_steps_with_its_return_so_far():
    episode, album = watched(config_of(Drawn), max_steps=2)
    assert (episode, album[-1].max()) == (Episode(2, 1 + 2, False), 2)
    assert camera_for(config_of(Drawn), pytest.fail).steps_per_second == 7


def test_a_native_episode_ends_on_its_final_board():
    episode, album = watched(EnvConfig("connect4", 1, {}))
    changed = [(picture != album[0]).sum() for picture in album]
    assert len(album) == episode.steps + 1
    assert changed == sorted(changed)
    assert changed[-1] > changed[-2] > changed[-3]


def test_an_env_that_cannot_draw_shows_the_image_that_it_observes_and_says_so():
    said = []
    _, album = watched(config_of(Seeing), said.append)
    assert said == ["toy draws no pictures: it has no `render`, so this shows its observation"]
    np.testing.assert_array_equal(album, [np.full((256, 320, 3), n) for n in range(4)])


@pytest.mark.parametrize("factory", [Counter, Relay, lambda: Drawn()])
def test_an_env_with_nothing_to_show_is_refused(factory):
    with pytest.raises(InputError, match=r"draws no pictures.*runner eval"):
        camera_for(config_of(factory), pytest.fail)
