import gc
import multiprocessing
import os

import gymnasium
import numpy as np
import pytest

import runner
from runner.errors import InputError
from runner.extension import native
from tests.building import make_envs


def play(envs, steps=150, seed=None):
    seen = [envs.reset(seed=seed)[0]]
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=steps)
    return np.stack(seen + [envs.step(np.full(envs.num_envs, a))[0] for a in actions])


@pytest.mark.parametrize("name", native.env_names())
def test_every_env_is_a_gymnasium_vector_env_within_its_spaces(name):
    envs = runner.make_vec(name, num_envs=7, seed=0)
    assert isinstance(envs, gymnasium.vector.VectorEnv)
    assert envs.reset()[0] in envs.observation_space
    for _ in range(300):
        observations, rewards, terminated, truncated, _ = envs.step(envs.action_space.sample())
        assert observations in envs.observation_space
        assert rewards.shape == terminated.shape == truncated.shape == (envs.num_envs,)


def test_an_envs_game_depends_on_its_seed_and_index_alone():
    many = play(runner.make_vec("breakout", 600, seed=5, threads=3))
    assert np.array_equal(many, play(runner.make_vec("breakout", 600, seed=5, threads=1)))
    assert np.array_equal(many[:, :20], play(runner.make_vec("breakout", 20), seed=5))
    assert not np.array_equal(many[:, :20], play(runner.make_vec("breakout", 20, seed=6)))


def test_a_second_reset_without_a_seed_gives_new_episodes():
    envs = runner.make_vec("probe", 64)
    assert not np.array_equal(envs.reset()[0], envs.reset()[0])


@pytest.mark.parametrize("truncate", [0, 1])
def test_the_ending_step_resets_and_hands_over_the_final_observation(truncate):
    envs = runner.make_vec("probe", 2, length=2, truncate=truncate)
    envs.reset()
    assert envs.step([0, 0])[4] == {}
    observations, _, terminated, truncated, info = envs.step([0, 0])
    assert (terminated.all(), truncated.all()) == (not truncate, truncate)
    assert observations[:, 0].tolist() == [0, 0]
    assert [final[0] for final in info["final_obs"]] == [1, 1]


def test_gymnasiums_own_statistics_see_episodes_of_three_steps():
    envs = runner.make_vec("probe", 4, length=3, step_reward=1, prize=0)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset()
    for _ in range(9):
        envs.step(np.zeros(4, int))
    assert list(envs.length_queue) == list(envs.return_queue) == [3] * 12


def test_totals_count_each_finished_episode_once():
    envs = make_envs("breakout", 3)
    observations, flags = np.zeros((3, 118), np.float32), np.zeros((2, 3), bool)
    for _ in range(240):
        actions, rewards = np.zeros((3, 1), int), np.zeros(3, np.float32)
        envs.step(actions, observations, rewards, *flags, observations.copy())
    expected = {"episodes": 6, "return": 0, "length": 696, "won": 0, "balls_lost": 36}
    assert envs.take_totals() == expected
    assert envs.take_totals()["episodes"] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: runner.make_vec("brekout"), "Did you mean 'breakout'"),
        (lambda: runner.make_vec("breakout", 0), "num_envs=0 is not allowed"),
        (lambda: runner.make_vec("breakout", 10**9), "GB of memory"),
        (lambda: runner.make_vec("breakout", seed=-1), "seed=-1 is not allowed"),
        (lambda: runner.make_vec("breakout", max_step=5), "Did you mean 'max_steps'"),
        (lambda: runner.make_vec("breakout", render_mode="human"), "Choose from: rgb_array"),
        (lambda: runner.make_vec("breakout").step([3]), "action 3 for env 0 is not from 0 to 2"),
        (lambda: runner.make_vec("breakout").step([0.5]), "must be integers"),
        (lambda: runner.make_vec("breakout").step([0, 0]), r"must have shape \[1\]"),
        (lambda: runner.make_vec("breakout").reset(options={"a": 1}), "no options"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_step_and_drop_its_parents_envs():
    held = [runner.make_vec("breakout", 600, threads=3)]
    expected = play(held[0], steps=5, seed=0)

    def child():
        assert np.array_equal(play(held.pop(), steps=5, seed=0), expected)
        gc.collect()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
