import numpy as np
import pytest

import runner
from runner.envs.random_play import Step
from tests.building import make_envs
from tests.envs.plain_breakout import PlainBreakout


def tracker(epsilon):
    random = np.random.default_rng(0)

    def act(o):
        gap = (576 * o[:, 2] + 16) - (576 * o[:, 0] + 31 * o[:, 9])
        actions = 2 * (gap > 20) + (gap < -20)
        return np.where(random.random(len(o)) < epsilon, random.integers(3, size=len(o)), actions)

    return act


def first_episodes(act, count):
    envs = make_envs("breakout", count)
    step = Step.zeros(envs)
    envs.observe(step.observations)
    scores, steps, playing = np.zeros(count), np.zeros(count), np.ones(count, bool)
    while playing.any():
        envs.step(act(step.observations)[:, None], *vars(step).values())
        scores += step.rewards * playing
        steps += playing
        playing &= ~(step.terminated | step.truncated)
    return scores, steps


def test_a_paddle_that_stays_scores_nothing_in_116_steps():
    scores, steps = first_episodes(lambda o: np.zeros(len(o), int), 512)
    assert set(scores) == {0}
    assert set(steps) == {116}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("epsilon", "score", "steps"),
    [  # mean and deviation over 8,192 first episodes of PufferLib 3.0's env
        (1.0, (0.80, 1.09), (139.4, 32.9)),
        (0.5, (21.10, 16.15), (441.2, 159.8)),
        (0.2, (249.3, 100.8), (1382, 534)),
        (0.05, (609.1, 183.8), (3141, 961)),
    ],
)
@pytest.mark.long
def test_scripted_players_match_the_reference_statistics(epsilon, score, steps):
    count = 4096
    for ours, (mean, deviation) in zip(
        first_episodes(tracker(epsilon), count), (score, steps), strict=True
    ):
        error = np.sqrt(1 / count + 1 / 8192)
        assert abs(ours.mean() - mean) < 3 * deviation * error
        # The error of a deviation grows with the weight of the tails.
        kurtosis = np.mean((ours - ours.mean()) ** 4) / ours.var() ** 2
        assert abs(ours.std() - deviation) < 3 * deviation * error * np.sqrt(kurtosis - 1) / 2


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 makes float32 scalars into float64")
@pytest.mark.parametrize(("epsilon", "won"), [(0.3, False), (0.05, True)])
def test_a_whole_game_equals_the_plain_rules_bit_for_bit(epsilon, won):
    scores, _ = first_episodes(tracker(epsilon), 64)
    env = np.flatnonzero((scores == 864) == won)[0]
    envs, plain, act = runner.make_vec("breakout", 64, threads=1), PlainBreakout(), tracker(epsilon)
    observations, _ = envs.reset()
    while not plain.over:
        assert np.array_equal(observations[env], plain.observation())
        actions = act(observations)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        # The serve's direction is the one thing that the rules leave to chance.
        assert rewards[env] == plain.step(actions[env], serve_right=observations[env, 4] > 0)
        assert (terminated[env], truncated[env]) == (plain.over, False)
    assert np.array_equal(info["final_obs"][env], plain.observation())
    assert plain.score == scores[env]


def test_serves_go_left_and_right_equally_often():
    envs = runner.make_vec("breakout", num_envs=4096, seed=1)
    envs.reset()
    assert (envs.step(np.zeros(4096, int))[0][:, 4] > 0).mean() == pytest.approx(0.5, abs=0.03)


def test_a_long_episode_is_truncated():
    envs = runner.make_vec("breakout", max_steps=3)
    envs.reset()
    ends = [tuple(flags[0] for flags in envs.step([0])[2:4]) for _ in range(4)]
    assert ends == [(False, False), (False, False), (False, True), (False, False)]


def test_the_picture_shows_the_ball_the_paddle_and_six_rows():
    envs = runner.make_vec("breakout", render_mode="rgb_array")
    envs.reset()
    (picture,) = envs.render()
    assert picture.shape == (330, 576, 3)
    lit = (picture != picture[200, 10]).any(-1)
    assert np.flatnonzero(lit[315]).tolist() == list(range(257, 319))
    assert np.flatnonzero(lit[151]).tolist() == list(range(272, 304))
    assert len({tuple(picture[56 + 12 * row, 16]) for row in range(6)}) == 6
