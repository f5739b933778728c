"""FQI against the Riccati equation, which solves a linear env with quadratic costs exactly."""

import gymnasium
import numpy as np
import pytest

import runner
from runner.errors import InputError, TrainingError
from tests.storage.folders import records, stopped
from tests.training.test_load_checkpoint import assert_same_run

A = np.array([[1.02, 0.1, 0], [0, 1.01, 0.1], [0.05, 0, 0.9]])  # unstable
B = np.array([[0, 0.02], [0.1, 0], [0, 0.1]])
GOAL = np.array([0.05, 0, -0.02])
GAMMA = 0.95


class Linear(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gymnasium.spaces.Box(-2, 2, (2,), np.float64)

    def __init__(self, action_cost=0.5):
        self.action_cost = action_cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.error, self.steps = self.np_random.uniform(-0.1, 0.1, 3), 0
        return self.error + GOAL, {}

    def step(self, action):
        cost = self.error @ self.error + self.action_cost * action @ action
        self.error, self.steps = A @ self.error + B @ action, self.steps + 1
        return self.error + GOAL, 1 - cost, False, self.steps == 10, {}


gymnasium.register("Linear-v0", Linear)
LINEAR = ("env=gym", f"env.id={__name__}:Linear-v0", "env.workers=0", "algo=fqi", "eval.episodes=0")
LINEAR += ("algo.horizon=16", "total_steps=512", f"algo.gamma={GAMMA}")


@pytest.mark.parametrize("noise", [-2, 0.5])  # The second is often clipped at the bounds.
def test_it_finds_the_linear_quadratic_regulator(train, backend, noise):
    cost = np.eye(3)
    for _ in range(500):
        gains = np.linalg.solve(0.5 * np.eye(2) + GAMMA * B.T @ cost @ B, GAMMA * B.T @ cost @ A)
        cost = np.eye(3) + GAMMA * A.T @ cost @ (A - B @ gains)

    result = train(*LINEAR, f"backend={backend}", f"policy.initial_log_deviation={noise}")
    errors = np.random.default_rng(0).uniform(-0.2, 0.2, (20, 3))
    actions = runner.load(result).act(errors + GOAL, greedy=True)
    np.testing.assert_allclose(actions, -errors @ gains.T, atol=1e-3)
    assert records(result.run_dir)[-1]["fit_error"] < 1e-4


def test_a_reward_that_grows_with_the_action_is_explained(train):
    with pytest.raises(TrainingError, match="no maximum over the actions"):
        train(*LINEAR, "env.kwargs.action_cost=-0.5")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=cartpole", "needs continuous actions"),
        ("env=pendulum policy.num_layers=1", "needs a linear policy"),
        ("env=pendulum policy.scaling.kind=running", "constant scaling"),
        ("env=pendulum env.num_envs=1 algo.horizon=8", "too few transitions"),
        ("env.continuous=1 env.pixels=16", "at most 63"),
    ],
)
def test_what_it_cannot_learn_is_refused(train, words, message):
    with pytest.raises(InputError, match=message):
        train("algo=fqi", *words.split())


def test_a_resume_on_other_threads_gives_the_same_run(train, tmp_path):
    words = ("env=chain", "recipe=chain/balance_6", "total_steps=4096", "env.num_envs=4")
    words += ("env.links=2", "algo.horizon=256", "eval.episodes=0")
    whole = train(*words)
    stopped(train, 2048, *words)
    assert_same_run(runner.resume(tmp_path / "run1", "threads=2"), whole)


@pytest.mark.long
def test_six_links_are_balanced(train):
    assert train("env=chain", "recipe=chain/balance_6").eval_return > 1800
