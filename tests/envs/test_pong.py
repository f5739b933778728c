import numpy as np
import pytest

import runner


def plain_step(state, action, opponent_speed, paddle_height):
    """Returns the next state and the reward, or None where rounding could decide the step."""
    paddle, opponent, x, y, vx, vy = state
    room, pace = 120 - paddle_height / 2, 8 * opponent_speed
    paddle = min(room, max(-room, paddle + (0, -8, 8)[action]))
    opponent = min(room, max(-room, opponent + min(pace, max(-pace, y - opponent))))
    x, y = x + vx, y + vy
    if abs(abs(y) - 116) < 1e-3:
        return None
    if abs(y) > 116:
        y, vy = np.sign(y) * 232 - y, -vy
    reward = 0
    if abs(x) > 140.01:
        slope = (y - (paddle if x > 0 else opponent)) / (paddle_height / 2 + 4)
        if abs(abs(slope) - 1) < 1e-4:
            return None
        if abs(slope) < 1:
            speed = min(16, abs(vx) + 0.5)
            x, vx, vy = np.sign(x) * 280 - x, -np.sign(x) * speed, slope * speed
        else:
            reward, x, y = -np.sign(x), 0, 0
    return (paddle, opponent, x, y, vx, vy), reward


def pixels(observation):
    return observation[:6].astype(float) * [120, 120, 160, 120, 16, 16]


def follow(observations):
    gap = 120 * (observations[:, 3] - observations[:, 0])
    return np.select([gap < -4, gap > 4], [1, 2], 0)


@pytest.mark.parametrize(("opponent_speed", "paddle_height"), [(0.6, 40), (0.25, 90), (2, 240)])
def test_every_step_follows_the_plain_rules(opponent_speed, paddle_height):
    rules = {"opponent_speed": opponent_speed, "paddle_height": paddle_height}
    envs, random = runner.make_vec("pong", 4, points=999, **rules), np.random.default_rng(0)
    before, _ = envs.reset()
    seen = set()
    for _ in range(800):
        actions = np.where([True, True, False, False], follow(before), random.integers(3, size=4))
        after, rewards, *_ = envs.step(actions)
        assert after in envs.observation_space
        for old, action, new, reward in zip(before, actions, after, rewards, strict=True):
            if expected := plain_step(pixels(old), action, **rules):
                known = 4 if reward else 6  # a serve's velocity is random
                assert reward == expected[1]
                assert np.abs(pixels(new) - expected[0])[:known].max() < 1e-3
                seen.add(reward)
        before = after
    assert seen == ({0} if paddle_height == 240 else {-1, 0, 1})


def test_a_game_ends_when_a_side_has_its_points():
    envs = runner.make_vec("pong", 32, points=3, opponent_speed=0)
    envs.reset()
    scores, winners = np.zeros((32, 2)), set()
    for _ in range(400):
        observations, rewards, terminated, _, _ = envs.step(np.zeros(32, int))
        scores += rewards[:, None] == [1, -1]
        assert np.array_equal(terminated, scores.max(1) == 3)
        winners |= set(scores[terminated].argmax(1))
        scores[terminated] = 0
        assert np.allclose(3 * observations[:, 6:], scores)
    assert winners == {0, 1}


def test_a_serve_goes_either_way_at_a_slope_of_up_to_a_half():
    observations, _ = runner.make_vec("pong", 4096).reset()
    vx, vy = 16 * observations[:, 4:6].T
    assert set(vx) == {-8, 8}
    assert (vx > 0).mean() == pytest.approx(0.5, abs=0.03)
    assert np.quantile(vy, [0, 0.25, 0.5, 1]) == pytest.approx([-4, -2, 0, 4], abs=0.2)


def test_the_picture_shows_the_agent_on_the_right():
    envs = runner.make_vec("pong", render_mode="rgb_array")
    envs.reset()
    envs.step([2])
    (picture,) = envs.render()
    assert np.flatnonzero((picture[:, 306] != picture[0, 0]).any(-1)).tolist() == [*range(108, 148)]
