"""The MinAtar games, against the original package."""

import numpy as np
import pytest

import runner
from runner.errors import InputError
from tests.envs.minatar_original import IDS, PLAYERS, compare, lucky_actions, original

pytest.importorskip("minatar")
THEIRS = ("env=gym", "env.id=minatar.gym:MinAtar/Breakout-v1")


def random_actions(game, steps, **parameters):
    choices = original(game, 0, **parameters).action_space.n
    return np.random.default_rng(0).integers(choices, size=steps)


@pytest.mark.parametrize("game", IDS)
def test_random_play_gives_the_originals_frames(game):
    assert compare(game, 1, random_actions(game, 2600))["episodes"] > 0


@pytest.mark.parametrize("game", sorted(set(IDS) - {"seaquest"}))
def test_all_six_actions_and_another_sticky_rate_are_the_originals(game):
    parameters = {"all_actions": 1, "sticky": 0.5}
    compare(game, 2, random_actions(game, 400, **parameters), **parameters)


@pytest.mark.parametrize(
    ("game", "steps", "reached"),
    [
        ("asterix", 1200, {"level": 9}),
        ("breakout", 1500, {"walls": 2}),
        ("freeway", 2500, {"reward": 10, "collisions": 10}),
        ("seaquest", 3000, {"level": 19, "largest_reward": 3}),  # from a full crew
        ("space_invaders", 2200, {"waves": 8}),
    ],
)
def test_a_long_episode_gives_the_originals_frames_at_every_level(game, steps, reached):
    totals = compare(game, 3, lucky_actions(game, 3, PLAYERS[game], steps))
    assert all(totals[name] >= least for name, least in reached.items()), totals


@pytest.mark.parametrize("game", ["asterix", "seaquest", "space_invaders"])
def test_without_the_ramp_the_frames_are_the_originals_too(game):
    actions = lucky_actions(game, 4, PLAYERS[game], 700, ramp=0)
    totals = compare(game, 4, actions, ramp=0)
    assert compare(game, 4, actions) != totals, "the episode is too short for the ramp to show"


def test_the_oxygen_runs_out_when_the_originals_does():
    actions = lucky_actions("seaquest", 5, lambda frame, step: 4, 1000, dodges=(1, 3, 4, 5))
    assert 200 < len(actions) < 205
    assert compare("seaquest", 5, actions)["episodes"] == 1


def test_aliens_that_nobody_shoots_land_as_the_originals_do():
    actions = lucky_actions("space_invaders", 5, lambda frame, step: 0, 1000, dodges=(1, 2))
    assert 300 < len(actions) < 1000
    assert compare("space_invaders", 5, actions)["episodes"] == 1


def test_the_step_limit_truncates():
    envs = runner.make_vec("minatar_freeway", 1, max_steps=2)
    envs.reset()
    ends = [np.concatenate(envs.step([0])[2:4]).tolist() for _ in range(2)]
    assert ends == [[False, False], [False, True]]


def test_a_game_without_a_ramp_refuses_the_parameter():
    with pytest.raises(InputError, match="ramp"):
        runner.make_vec("minatar_breakout", ramp=0)


@pytest.mark.parametrize("game", IDS)
def test_the_picture_shows_the_observations_cells(game):
    envs = runner.make_vec(f"minatar_{game}", 1, render_mode="rgb_array")
    envs.reset()
    for _ in range(25):
        (frame,), *_ = envs.step([0])
    picture = envs.render()[0]
    assert np.array_equal((picture[12::24, 12::24] != picture[0, 0]).any(-1), frame.any(-1))


@pytest.mark.parametrize("policy", ["mlp", "cnn"])
def test_an_agent_trained_on_ours_plays_the_original(train, policy):
    small = ("total_steps=1", "env.num_envs=32", "policy.hidden_size=16", "eval.episodes=0")
    run = train("env=minatar_breakout", f"policy={policy}", *small)
    assert runner.evaluate(run, *THEIRS, "env.workers=0", "eval.episodes=32").mean > 0
    frame, agent = original("breakout", 0).reset()[0], runner.load(run)
    assert agent.act(frame, greedy=True) == agent.act(frame.astype(np.uint8), greedy=True)


@pytest.mark.long
def test_a_trained_agent_scores_the_same_in_the_original(train):
    run = train("env=minatar_breakout", "total_steps=1_000_000", "eval.episodes=1024")
    assert run.eval_return > 4  # random play scores 0.4
    theirs = runner.evaluate(run, *THEIRS, "env.max_steps=10000")
    assert theirs.mean == pytest.approx(run.eval_return, rel=0.1)
