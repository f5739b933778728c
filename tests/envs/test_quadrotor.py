import math

import numpy as np
import pytest

import runner
from runner.envs.examples.quadrotor import Quadrotor
from tests.envs.baselines import first_returns, threshold

HOVER = 2 * 9.81 / (4 * 5) - 1  # the action whose four thrusts carry the weight
INERTIA = np.array([0.01, 0.01, 0.02])


def flown(action, steps, **parameters):
    drone, random = Quadrotor(**parameters), np.random.default_rng(0)
    drone.reset(random)
    start = np.array(drone.position)
    for _ in range(steps):
        drone.step(np.broadcast_to(action, 4), random)
    return drone, drone.position - start


def scripted_returns(worlds, seed, **parameters):
    """The script holds the quadrotor still where it starts."""
    envs = runner.make_vec("quadrotor", worlds, seed, threads=1, **parameters)
    return first_returns(envs, lambda *_: np.full((worlds, 4), HOVER))


def test_hovering_at_the_start_earns_the_closed_form_and_far_less_than_the_threshold():
    starts = runner.make_vec("quadrotor", 8, compile=False).reset()[0][:, :3]
    returns = scripted_returns(8, seed=0, compile=False)
    assert returns == pytest.approx(250 * np.exp(-np.linalg.norm(starts, axis=1)), rel=1e-4)
    assert returns.mean() < threshold("quadrotor") / 2


def test_without_thrust_it_falls_as_a_body_with_linear_drag():
    drone, moved = flown(-1.0, 1000, dt=1e-3, mass=2.0, drag=0.5)
    terminal, share = 9.81 * 2 / 0.5, 1 - math.exp(-0.5 / 2)
    assert drone.velocity == pytest.approx((0, 0, -terminal * share), rel=1e-3)
    assert moved == pytest.approx((0, 0, -terminal * (1 - share * 2 / 0.5)), rel=2e-3)


def test_faster_opposite_rotors_only_turn_it_about_the_vertical():
    drone, moved = flown(HOVER + np.array([0.1, -0.1, 0.1, -0.1]), 50)
    torque = 4 * 0.25 * 0.02  # each thrust is 0.25 N away from a quarter of the weight
    assert drone.spin == pytest.approx((0, 0, torque / INERTIA[2]))
    assert moved == pytest.approx((0, 0, 0), abs=1e-9)


def test_a_fast_spin_without_torque_does_not_speed_up():
    drone, _ = flown(-1.0, 0)
    drone.momentum = 0.01, 0.0, 1.0  # about 50 rad/s
    for _ in range(250):
        drone.step(np.full(4, -1.0), None)
        assert np.linalg.norm(INERTIA * drone.spin) == pytest.approx(math.hypot(0.01, 1))


def rates(state, forces):
    """The rigid body's equations, with a rotation matrix and the angular momentum in the world."""
    _, velocity, momentum, rotation = *state[:3], state[3:]
    a, b, c, d = forces
    torque = [0.2 * (b - d), 0.2 * (c - a), 0.02 * (a - b + c - d)]
    x, y, z = rotation.T @ momentum / INERTIA
    acceleration = rotation[:, 2] * sum(forces) - [0, 0, 9.81] - 0.1 * velocity
    turning = rotation @ [[0, -z, y], [z, 0, -x], [-y, x, 0]]
    return np.array([velocity, acceleration, rotation @ torque, *turning])


def test_a_tumble_converges_to_an_independent_model():
    forces, (drone, _) = np.array([3.5, 2.0, 3.0, 1.0]), flown(0.0, 0)
    heading = 2 * math.atan2(drone.attitude[3], drone.attitude[0])
    cos, sin, h = math.cos(heading), math.sin(heading), 0.005
    state = np.array([drone.position, [0] * 3, [0] * 3, [cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    for _ in range(120):  # Runge-Kutta, for 0.6 s
        k1 = rates(state, forces)
        k2 = rates(state + h / 2 * k1, forces)
        k3 = rates(state + h / 2 * k2, forces)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + rates(state + h * k3, forces))
    to_body = state[3:].T
    expected = [*to_body @ -state[0], *to_body @ state[1], *to_body[:, 2]]
    expected += [*to_body @ state[2] / INERTIA]
    assert to_body[2, 2] < 0  # it has turned upside down

    errors, out = [], np.zeros(12)
    for steps in 300, 3000:
        flown(forces / 2.5 - 1, steps, dt=0.6 / steps)[0].observe(out)
        errors.append(np.abs(out - expected).max())
    assert errors[1] < 0.01
    assert errors[0] / errors[1] == pytest.approx(10, rel=0.1)  # a method of the first order


def test_the_reward_falls_with_distance_and_spin_until_it_is_lost():
    env = runner.make("quadrotor", compile=False)
    env.reset(seed=0)
    terminated = False
    while not terminated:
        observation, reward, terminated, truncated, info = env.step([-1, -1, -1, -0.9])
        distance, spin = np.linalg.norm(observation.reshape(4, 3)[[0, 3]], axis=1)
        assert reward == pytest.approx(math.exp(-distance - 0.1 * spin), rel=1e-5)
        assert (terminated, truncated) == (distance > 4, False)
    assert (info["lost"], info["distance"]) == pytest.approx((1, distance))
