"""Checks the chain against a Lagrangian built from the rods' positions and masses alone."""

import random
from dataclasses import asdict, dataclass

import numpy as np
import pytest
import torch

import runner
from runner.envs.random_play import Step
from tests.building import make_envs
from tests.envs.corners import corners, play_in_bounds

LINKS = range(1, 7)
# docs/control.md defines these two tasks.
BALANCE_6 = {"links": 6, "swing_up": 0, "force": 100, "start_spread": 0.001}
BALANCE_6 |= {"step_seconds": 0.005, "substeps": 1, "max_steps": 2000}
SWING_UP_4 = {"links": 4, "force": 60}


@dataclass(frozen=True)
class Model:
    """No value is a default, or 1. `q` and `v` are `[env, 1 + link]`, with the cart first."""

    links: int
    gravity: float = 8.0
    force: float = 12.0
    cart_mass: float = 1.3
    link_mass: float = 0.3
    link_length: float = 0.7
    cart_friction: float = 0.4
    joint_friction: float = 0.02
    step_seconds: float = 0.015

    def make(self, count, **more):
        return runner.make_vec("chain", count, threads=1, track=100, **asdict(self), **more)

    def energies(self, q, v):
        """Kinetic and potential. A uniform rod moves as two half masses at its Gauss points."""
        rods = self.link_length * torch.stack([q[:, 1:].sin(), q[:, 1:].cos()])
        turns = torch.stack([rods[1], -rods[0]]) * v[:, 1:]
        kinetic, potential = self.cart_mass * v[:, 0] ** 2 / 2, 0
        for back in (0.5 - 12**-0.5, 0.5 + 12**-0.5):
            height = (rods.cumsum(2) - back * rods)[1]
            vx, vy = turns.cumsum(2) - back * turns
            kinetic = kinetic + self.link_mass / 4 * ((v[:, :1] + vx) ** 2 + vy**2).sum(1)
            potential = potential + self.link_mass / 2 * self.gravity * height.sum(1)
        return kinetic, potential

    def accelerations(self, q, v, push):
        """d/dt dL/dv - dL/dq + dR/dv = force, where R is Rayleigh's dissipation function."""

        def gradient(value, *inputs):
            return torch.autograd.grad(value.sum(), inputs, create_graph=True)

        q, v = q.detach().requires_grad_(), v.detach().requires_grad_()
        kinetic, potential = self.energies(q, v)
        forces, momenta = gradient(kinetic - potential, q, v)
        bends = v[:, 1:].diff(prepend=torch.zeros_like(v[:, :1]))
        loss = self.cart_friction * v[:, 0] ** 2 + self.joint_friction * (bends**2).sum(1)
        forces = forces - gradient(loss / 2, v)[0]
        forces[:, 0] += self.force * push
        rows = [gradient(momentum, q, v) for momentum in momenta.T]
        grad_q, mass = (torch.stack(part, 1) for part in zip(*rows, strict=True))
        return torch.linalg.solve(mass, forces - (grad_q * v[:, None]).sum(2)).detach()

    def step(self, q, v, push, parts=4):
        """Integrates with Kutta's 3/8 rule, which the env does not use."""

        def rate(y):
            return torch.stack([y[1], self.accelerations(*y, push)]) * self.step_seconds / parts

        y = torch.stack([q, v])
        for _ in range(parts):
            a = rate(y)
            b = rate(y + a / 3)
            c = rate(y - a / 3 + b)
            y = y + (a + 3 * b + 3 * c + rate(y + a - b + c)) / 8
        return y


def state_of(observations):
    o = torch.from_numpy(observations).double()
    sines, cosines, spins = o[:, 2:].chunk(3, 1)
    return torch.cat([o[:, :1], sines.atan2(cosines)], 1), torch.cat([o[:, 1:2], spins], 1)


@pytest.mark.parametrize("links", LINKS)
def test_a_step_agrees_with_the_lagrangian(links):
    model = Model(links)
    envs = model.make(64, start_spread=4)
    before, _ = envs.reset()
    actions = envs.action_space.sample()
    q, v = state_of(envs.step(actions)[0])
    expected_q, expected_v = model.step(*state_of(before), torch.from_numpy(actions[:, 0]))
    assert ((q - expected_q + np.pi) % (2 * np.pi) - np.pi).abs().max() < 2e-5
    assert (v - expected_v).abs().max() < 5e-4


@pytest.mark.parametrize("links", LINKS)
def test_energy_is_conserved_without_force_or_friction(links):
    model = Model(links, cart_friction=0, joint_friction=0)
    envs = model.make(16, start_spread=2, substeps=8)
    states = [envs.reset()[0], *(envs.step(np.zeros((16, 1)))[0] for _ in range(400))]
    kinetic, potential = (e.view(-1, 16) for e in model.energies(*state_of(np.vstack(states))))
    total, exchanged = kinetic + potential, kinetic.amax(0) - kinetic.amin(0)
    assert ((total - total[0]).abs() < 1e-3 * exchanged).all()


@pytest.mark.parametrize(("swing_up", "angle"), [(0, 0), (1, np.pi)])
def test_it_starts_almost_at_rest_upright_or_hanging(swing_up, angle):
    q, v = state_of(runner.make_vec("chain", 2000, threads=1, swing_up=swing_up).reset()[0])
    q[:, 1:] = (q[:, 1:] - angle + np.pi) % (2 * np.pi) - np.pi
    starts = torch.cat([q, v], 1)
    np.testing.assert_allclose(starts.amin(0), -0.01, atol=1e-4)
    np.testing.assert_allclose(starts.amax(0), 0.01, atol=1e-4)


def test_a_share_of_the_swing_ups_starts_upright():
    cosines = runner.make_vec("chain", 2000, threads=1, upright_share=0.3).reset()[0][:, 4:6]
    upright, hanging = (cosines > 0.99).all(1), (cosines < -0.99).all(1)
    assert (upright | hanging).all() and upright.mean() == pytest.approx(0.3, abs=0.04)


def test_the_assist_shrinks_an_upright_chain_and_the_costs_lower_the_reward():
    def step(**parameters):
        envs = runner.make_vec("chain", 8, threads=1, links=3, **parameters)
        envs.reset()
        observations, rewards, *_ = envs.step(np.full((8, 1), 0.5, np.float32))
        return *state_of(observations), rewards

    q, v, rewards = step(swing_up=0)
    shrunk = step(swing_up=0, assist=25)  # by 1 + 25 * 0.02
    np.testing.assert_allclose(torch.cat(shrunk[:2], 1), torch.cat([q, v], 1) / 1.5, atol=1e-6)
    np.testing.assert_array_equal(step(assist=25)[1], step()[1])  # It hangs.
    costs = 30 * q[:, 1:].square().sum(1) + 200 * q[:, 0].square() + 2 * 0.5**2
    lowered = step(swing_up=0, angle_cost=30, position_cost=200, action_cost=2)[2]
    np.testing.assert_allclose(lowered, rewards - costs.numpy(), atol=1e-5)


def lqr(task):
    """Returns the linear-quadratic regulator of a task with the default masses and lengths."""
    links = task["links"]
    model = Model(links, 9.81, task["force"], 1.0, 0.1, 0.5, 0.1, 0.0005)
    size = 2 * (links + 1)
    nudges = 1e-6 * torch.eye(size + 1, dtype=torch.float64)  # of each q, each v, and the push
    q, v, push = nudges.split(links + 1, 1)
    rates = torch.cat([v, model.accelerations(q, v, push[:, 0]), 0 * push], 1).T / 1e-6
    step = torch.matrix_exp(rates * task.get("step_seconds", 0.02)).numpy()
    a, b = step[:size, :size], step[:size, size:]
    cost = state_cost = np.diag([0.01] + [1] * links + [0.01] + [0] * links)
    action_cost = 0.01 * task["force"] ** 2
    for _ in range(1500):
        gains = np.linalg.solve(action_cost + b.T @ cost @ b, b.T @ cost @ a)
        closed = a - b @ gains
        cost = state_cost + action_cost * gains.T @ gains + closed.T @ cost @ closed
    return lambda observations: -torch.cat(state_of(observations), 1).numpy() @ gains.T


def play_upright(task, act, seconds, count=100):
    """Returns which envs still stand after that time, and the returns of their first episodes."""
    envs = runner.make_vec("chain", count, threads=1, **task | {"swing_up": 0})
    observations, standing, returns = envs.reset()[0], np.ones(count, bool), np.zeros(count)
    for _ in range(round(seconds / task.get("step_seconds", 0.02))):
        observations, rewards, terminated, *_ = envs.step(act(observations).clip(-1, 1))
        standing &= ~terminated
        returns += standing * rewards
    return standing, returns


@pytest.mark.parametrize(("task", "threshold"), [(BALANCE_6, 1900), (SWING_UP_4, 475)])
def test_lqr_holds_the_chain_for_ten_seconds(task, threshold):
    standing, returns = play_upright(task, lqr(task), seconds=10)
    assert standing.mean() >= 0.95 and returns.mean() >= threshold


@pytest.mark.parametrize("task", [BALANCE_6, SWING_UP_4])
@pytest.mark.parametrize("size", [0, 1])
def test_zero_and_random_actions_drop_the_chain_within_two_seconds(task, size):
    draw = np.random.default_rng(0).uniform
    standing, _ = play_upright(task, lambda seen: draw(-size, size, (len(seen), 1)), seconds=2)
    assert not standing.any()


def first_episode(act, **parameters):
    """Returns the observations, the rewards, whether it terminated, and the totals."""
    envs = make_envs("chain", 1, **parameters)
    step, seen, rewards, ended = Step.zeros(envs), [], [], False
    envs.observe(step.observations)
    while not ended:
        action = np.float32([[np.clip(act(len(seen), step.observations[0]), -1, 1)]])
        envs.step(action, *vars(step).values())
        ended = step.terminated[0] or step.truncated[0]
        seen.append((step.final_observations if ended else step.observations)[0].copy())
        rewards.append(step.rewards.item())
    return np.array(seen), np.array(rewards), step.terminated[0], envs.take_totals()


def test_leaving_the_track_ends_the_episode():
    for push in (-1, 1):
        seen, _, terminated, _ = first_episode(lambda *_, push=push: push)
        assert terminated and push * seen[-2, 0] <= 3 < push * seen[-1, 0]


def test_balancing_ends_when_any_link_leans_20_degrees():
    seen, _, terminated, _ = first_episode(lambda *_: 0, links=3, swing_up=0)
    lean = state_of(seen)[0][:, 1:].abs().amax(1).rad2deg()
    assert terminated and lean[:-1].max() < 20 < lean[-1]


def swing_and_catch(drops):
    """Steers one link by its energy until it is near the top; it lets go during `drops`."""

    def act(step, observation):
        x, speed, sine, cosine, spin = observation
        if any(step in drop for drop in drops):
            return 0.2
        if cosine > 0.85:
            return 3 * sine + 0.5 * spin + 0.1 * x + 0.2 * speed
        lack = 1.05 - cosine - spin**2 * 0.5 / (3 * 9.81)
        return np.clip(-lack * spin * cosine, -0.4, 0.4) - 0.05 * x - 0.05 * speed

    return act


@pytest.mark.parametrize(("drops", "held"), [([], True), ([range(270, 285)], False)])
def test_only_an_unbroken_hold_counts_and_reaches_the_threshold(drops, held):
    seen, rewards, terminated, totals = first_episode(swing_and_catch(drops), links=1)
    upright = "".join("x" if up else " " for up in seen[:, 3] > np.cos(np.radians(20)))
    longest = max(map(len, upright.split()))
    assert not terminated and upright.count("x") > 250
    assert (totals["longest_hold"], totals["held"]) == (longest, held)
    assert (longest >= 250, rewards.sum() >= 375) == (held, held)

    x, _, _, cosine, spin = seen.T
    shape = ((1 + cosine) / 2) ** 2 * (1 - (x / 3) ** 2 / 2) * (1 + 25 / (25 + spin**2)) / 2
    assert rewards.sum() == pytest.approx((shape.sum() + longest) / 2)


def test_observations_stay_in_bounds_at_corners_of_the_parameters():
    for parameters in random.Random(0).sample(corners("chain", skip=["max_steps"]), 150):
        play_in_bounds("chain", parameters, steps=15)


def solves(train, *overrides):
    return train("env=chain", "eval.episodes=32", *overrides).summary["solved"]


@pytest.mark.slow
@pytest.mark.long
def test_the_default_recipe_holds_the_chain_up(train):
    # A rare seed misses, and which one depends on the CPU's rounding.
    assert solves(train, "seed=1") or (solves(train, "seed=2") and solves(train, "seed=3"))


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["swing_up_1", "balance_3"])
@pytest.mark.long
def test_a_short_recipe_holds_the_chain_up_on_four_seeds_of_five(recipe, train):
    solved = [solves(train, f"recipe=chain/{recipe}", f"seed={seed}") for seed in range(1, 5)]
    if not all(solved):
        solved.append(solves(train, f"recipe=chain/{recipe}", "seed=5"))
    assert sum(solved) >= 4, solved
