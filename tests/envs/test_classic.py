"""Checks each classic control env against Gymnasium's."""

import gymnasium
import numpy as np
import pytest

import runner
from runner.bench.matrix import GYMNASIUM_IDS
from tests.envs.corners import corners, play_in_bounds

TARGETS = {
    "cartpole": 475,
    "acrobot": -100,
    "mountain_car": -120,
    "mountain_car_continuous": 85,
    "pendulum": -200,
}
CARS = ["mountain_car", "mountain_car_continuous"]


def state_of(name, observation):
    o = observation.astype(np.float64)
    if name == "acrobot":
        return np.array([np.arctan2(o[1], o[0]), np.arctan2(o[3], o[2]), o[4], o[5]])
    if name == "pendulum":
        return np.array([np.arctan2(o[1], o[0]), o[2]])
    return o


def follow(name, push, steps, *, tolerance=2e-6, parameters=None, attributes=None):
    """Plays ours, and checks each step against Gymnasium's from the same state.

    `push(observations)` is from -1 to 1, and a fifth of the actions are random. Returns the
    observations that were checked, and which of them terminated.
    """
    count, random = 8, np.random.default_rng(0)
    envs = runner.make_vec(name, count, threads=1, **parameters or {})
    reference = gymnasium.make(GYMNASIUM_IDS[name]).unwrapped
    for key, value in (attributes or {}).items():
        assert hasattr(reference, key)
        setattr(reference, key, value)
    space = envs.single_action_space
    assert space == reference.action_space

    ours, theirs = [], []
    before, _ = envs.reset()
    for _ in range(steps):
        share = (1 + push(before)) / 2
        share = np.where(random.random(count) < 0.2, random.random(count), share)
        if isinstance(space, gymnasium.spaces.Discrete):
            actions = np.minimum(share * space.n, space.n - 1).astype(int)
        else:
            actions = (space.low + (space.high - space.low) * share[:, None]).astype(np.float32)
        after, rewards, terminated, truncated, info = envs.step(actions)
        for i in range(count):
            reference.state, reference.steps_beyond_terminated = state_of(name, before[i]), None
            observation, reward, ended, _, _ = reference.step(actions[i])
            theirs.append([*observation, reward, ended])
            last = info["final_obs"][i] if terminated[i] or truncated[i] else after[i]
            assert last in envs.single_observation_space
            ours.append([*last, rewards[i], terminated[i]])
        before = after
    ours = np.array(ours)
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    return ours[:, :-2], ours[:, -1] == 1


def along(column):
    """Pushes the way that something already moves, which pumps energy in."""
    return lambda observations: np.sign(observations[:, column])


def leaning(o):
    """Keeps the pole up, but leaning, so that the cart runs off an end."""
    return np.sign(o[:, 2] + 0.3 * o[:, 3] - 0.06 * np.resize([1, -1], len(o)))


def test_cartpole_follows_gymnasium_until_the_pole_falls_either_way():
    seen, ended = follow("cartpole", along(1), 100)
    assert seen[ended, 2].min() < -0.2 and seen[ended, 2].max() > 0.2


def test_cartpole_follows_gymnasium_off_both_ends_of_the_track():
    seen, ended = follow("cartpole", leaning, 300)
    assert seen[ended, 0].min() < -2.4 and seen[ended, 0].max() > 2.4


def test_acrobot_follows_gymnasium_up_to_the_goal():
    _, ended = follow("acrobot", along(5), 250, tolerance=5e-5)
    assert ended.sum() >= 8


def test_acrobot_follows_gymnasium_at_its_speed_limits():
    # At these speeds one long Runge-Kutta step greatly magnifies float32's rounding.
    seen, _ = follow(
        "acrobot",
        along(5),
        150,
        tolerance=2e-2,
        parameters={"torque": 10},
        attributes={"AVAIL_TORQUE": [-10, 0, 10]},
    )
    assert seen[:, 4:].max(0) == pytest.approx([4 * np.pi, 9 * np.pi])
    assert seen[:, 4:].min(0) == pytest.approx([-4 * np.pi, -9 * np.pi])


def test_acrobot_ends_at_the_goal_height_that_is_set():
    envs = runner.make_vec("acrobot", 500, threads=1, goal_height=-1.995)
    envs.reset()
    observations, _, terminated, _, info = envs.step(np.ones(500, int))
    observations[terminated] = np.stack(info["final_obs"][terminated])
    shoulder, elbow = state_of("acrobot", observations.T)[:2]
    assert 0 < terminated.mean() < 1
    assert (terminated == (-np.cos(shoulder) - np.cos(shoulder + elbow) > -1.995)).all()


@pytest.mark.parametrize("name", CARS)
def test_a_car_follows_gymnasium_into_the_wall_and_up_to_the_goal(name):
    seen, ended = follow(name, along(1), 400, tolerance=2e-7)
    assert ended.sum() >= 8
    assert (seen == np.float32([-1.2, 0])).all(1).any()


@pytest.mark.parametrize(("name", "attribute"), [(CARS[0], "force"), (CARS[1], "power")])
def test_a_car_follows_gymnasium_at_its_speed_limits(name, attribute):
    seen, _ = follow(
        name,
        along(1),
        200,
        tolerance=2e-7,
        parameters={"force": 0.01},
        attributes={attribute: 0.01},
    )
    assert [seen[:, 1].min(), seen[:, 1].max()] == pytest.approx([-0.07, 0.07])


def test_pendulum_follows_gymnasium_over_the_top_and_at_its_speed_limits():
    seen, ended = follow("pendulum", along(2), 250)
    assert (seen[:, 2].min(), seen[:, 2].max()) == (-8, 8)
    assert seen[:, 0].min() < -0.999 and seen[:, 0].max() > 0.999
    assert not ended.any()


@pytest.mark.parametrize(
    ("name", "parameters", "attributes"),
    [
        (
            "cartpole",
            {"gravity": 4, "force": 7, "cart_mass": 2, "pole_mass": 0.5, "pole_length": 3},
            {"gravity": 4, "force_mag": 7, "total_mass": 2.5, "masspole": 0.5}
            | {"length": 1.5, "polemass_length": 0.75},
        ),
        ("mountain_car", {"gravity": 0.004}, {"gravity": 0.004}),
        ("pendulum", {"gravity": 3}, {"g": 3}),
    ],
)
def test_parameters_act_as_gymnasiums_do(name, parameters, attributes):
    follow(name, along(1), 60, parameters=parameters, attributes=attributes)


@pytest.mark.parametrize("name", GYMNASIUM_IDS)
def test_starts_are_distributed_as_gymnasiums(name):
    count = 4000
    observations, _ = runner.make_vec(name, count, threads=1).reset()
    reference = gymnasium.make(GYMNASIUM_IDS[name]).unwrapped
    reference.reset(seed=0)
    ours = np.array([state_of(name, o) for o in observations])
    theirs = np.array([state_of(name, reference.reset()[0]) for _ in range(count)])

    span = np.ptp(theirs, axis=0)
    gaps = abs(np.sort(ours, 0) - np.sort(theirs, 0))
    assert (gaps <= 0.05 * span).all()
    assert (gaps[[0, -1]] <= 0.003 * span).all()
    correlations = np.atleast_2d(np.corrcoef(ours[:, span > 0].T))
    np.testing.assert_allclose(correlations, np.eye(len(correlations)), atol=0.07)


@pytest.mark.parametrize("name", GYMNASIUM_IDS)
def test_the_time_limit_is_gymnasiums(name):
    envs = runner.make_vec(name, threads=1)
    observations, _ = envs.reset()
    idle = np.zeros(envs.action_space.shape, int)
    limit = gymnasium.spec(GYMNASIUM_IDS[name]).max_episode_steps
    for step in range(1, limit + 1):
        actions = (observations @ [0.1, 0.3, 3, 1] > 0).astype(int) if name == "cartpole" else idle
        observations, _, terminated, truncated, _ = envs.step(actions)
        assert (terminated[0], truncated[0]) == (False, step == limit)


@pytest.mark.parametrize("name", GYMNASIUM_IDS)
def test_observations_stay_in_bounds_at_every_corner_of_the_parameters(name):
    for parameters in corners(name, skip=["max_steps"]):
        play_in_bounds(name, parameters, steps=60)


@pytest.mark.parametrize("name", GYMNASIUM_IDS)
def test_the_picture_follows_the_state(name):
    envs = runner.make_vec(name, 8, threads=1, render_mode="rgb_array")
    envs.reset()
    assert len({picture.tobytes() for picture in envs.render()}) > 4


def test_an_observed_sine_and_cosine_lie_on_the_unit_circle_to_float_rounding():
    observations, _ = runner.make_vec("pendulum", 100_000, threads=1).reset()
    cosine, sine = observations[:, :2].astype(np.float64).T
    assert abs(np.hypot(cosine, sine) - 1).max() < 2**-24


def score_in_gymnasium(name, run, episodes):
    """The mean return of each env's first episode."""
    envs, agent = gymnasium.make_vec(GYMNASIUM_IDS[name], episodes), runner.load(run, seed=0)
    observations, _ = envs.reset(seed=0)
    returns, playing = np.zeros(episodes), np.ones(episodes, bool)
    while playing.any():
        observations, rewards, terminated, truncated, _ = envs.step(agent.act(observations))
        returns += rewards * playing
        playing &= ~(terminated | truncated)
    return returns.mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", GYMNASIUM_IDS)
@pytest.mark.long
def test_the_recipe_solves_gymnasiums_own_env(name, train):
    """The median of five seeds reaches the target as soon as three of them do."""
    scores = []
    for seed in range(1, 6):
        run = train(f"env={name}", f"seed={seed}", "threads=1", "eval.episodes=0")
        scores.append(score_in_gymnasium(name, run, episodes=20))
        if sum(score >= TARGETS[name] for score in scores) == 3:
            return
    pytest.fail(f"the median of {scores} is below {TARGETS[name]}")
