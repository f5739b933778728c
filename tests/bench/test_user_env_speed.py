"""The envs that `bench` compares must be the same games."""

import gymnasium
import numpy as np
import pytest

import runner
from runner.bench import user_env_speed
from runner.bench.user_envs import CartPole, GymnasiumSnake


def test_the_python_cartpole_moves_as_gymnasiums_does():
    ours, theirs = CartPole(), gymnasium.make("CartPole-v1").unwrapped
    random, out = np.random.default_rng(0), np.zeros(4)
    for _ in range(5):
        theirs.reset(seed=int(random.integers(99)))
        ours.position, ours.speed, ours.angle, ours.spin = theirs.state
        terminated = False
        while not terminated:
            observation, reward, terminated, _, _ = theirs.step(action := int(random.integers(2)))
            assert ours.step(action, random) == (reward, terminated)
            ours.observe(out)
            np.testing.assert_allclose(out, observation, atol=1e-6)


def test_both_python_snakes_play_as_the_cpp_one_does():
    built_in, ours, out = runner.make("snake"), GymnasiumSnake(), np.zeros(52, np.float32)
    game, random, eaten = ours.game, np.random.default_rng(0), 0
    for seed in range(5):
        (expected, _), _, ended = built_in.reset(seed=seed), ours.reset(seed=seed), False
        while not ended:
            (x, y), (dx, dy) = game.segment(0), game.heading
            ahead, right = np.rint(expected[-3:-1] * 10).astype(
                int
            )  # the food is put where theirs is
            game.food = x + ahead * dx - right * dy, y + ahead * dy + right * dx
            game.observe(out)
            np.testing.assert_allclose([out, ours._observation()], [expected] * 2, atol=1e-6)
            action = (
                random.integers(3) if random.random() < 0.1 else 0 if ahead > 0 else 1 + (right > 0)
            )
            expected, reward, ended, _, _ = built_in.step(action)
            assert ours.step(action)[1:3] == (reward, ended)
            eaten += reward
    assert eaten > 5


@pytest.mark.slow
@pytest.mark.long
def test_each_form_is_reported_relative_to_the_others(bench, monkeypatch):
    for name in ("NATIVE_STEPS", "GYMNASIUM_STEPS", "COLLECT_STEPS"):
        monkeypatch.setattr(user_env_speed, name, 64)
    monkeypatch.setattr(user_env_speed, "GAMES", {"cartpole": user_env_speed.GAMES["cartpole"]})
    seconds = lambda words: {"command_seconds": 2.5 if "env=python" in words else 2}  # noqa: E731
    monkeypatch.setattr(user_env_speed, "run_command", seconds)
    result = bench("envs")[0]["envs"]
    built_in, own, gym = result["training"]
    assert own["backend"] == "fused" and result["start"]["added_seconds"] == 0.5
    assert own["over_built_in"] == own["steps_per_second"] / built_in["steps_per_second"]
    assert own["over_gymnasium"] == own["steps_per_second"] / gym["steps_per_second"]
    collect = result["collect"]
    assert (
        collect["share_of_bare"] == collect["steps_per_second"] / collect["bare_steps_per_second"]
    )
