"""Every Gymnasium action space of fixed size, from the policy to the env."""

import json
from dataclasses import asdict
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from pydantic import TypeAdapter

import runner
from runner.agents.agent import Agent
from runner.envs.actions import Actions
from runner.envs.checks import check_env
from runner.envs.python.spaces import actions_of
from runner.errors import InputError
from runner.extension import native
from tests.building import make_backend
from tests.envs.test_python_envs import HERE, QUICK_LEARNING, collected, vector_of
from tests.envs.toys import Relay, config_of

LARGEST = float(np.finfo(np.float32).max)
ROBOT = spaces.Dict(
    arm=spaces.Tuple([spaces.Box(0, 4, (2,), np.float64), spaces.Discrete(3, start=-1)]),
    lamps=spaces.MultiBinary(2),
    load=spaces.Box(-2, 2, (1,), np.int8),
    speed=spaces.Box(0, 1000, (1,), np.int32),
)
SPACES = {
    "integers": spaces.Box(np.array([[-3, 7]]), np.array([[2, 7]]), dtype=np.int16),
    "bools": spaces.Box(0, 1, (3,), np.bool_),
    "bytes": spaces.Box(0, 255, (2,), np.uint8),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,), np.int64),
    "far": spaces.Box(2**31 + 1, 2**31 + 999, (1,), np.uint32),
    "grid": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 9]]),
    "discrete": spaces.Tuple([spaces.Discrete(3, start=4), spaces.MultiBinary([2, 2])]),
    "continuous": spaces.Dict({0: spaces.Box(0, 0.1, (2,), np.float64), 1: spaces.Box(5, 6, (0,))}),
    "mixed": ROBOT,
}


def assert_same_form(action, sample):
    if isinstance(sample, dict | tuple):
        assert (type(action), len(action)) == (type(sample), len(sample))
        for key in sample if isinstance(sample, dict) else range(len(sample)):
            assert_same_form(action[key], sample[key])
    else:
        assert (action.dtype, action.shape) == (sample.dtype, sample.shape)


class Strict(gymnasium.Env):
    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, space):
        self.action_space, self.sample = space, space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2).astype("f"), {}

    def step(self, action):
        assert action in self.action_space
        assert_same_form(action, self.sample)
        return self.reset()[0], 0.0, True, False, {}


class StrictTeam(Relay):
    def __init__(self, space):
        self.one = Strict(space)

    def action_space(self, agent):
        return self.one.action_space

    def step(self, actions):
        for action in actions.values():
            self.one.step(action)
        return super().step(dict.fromkeys(actions, 0))


class Robot(gymnasium.Env):
    """Lasts one step. The best action follows the cue, and scores 5. A random gear is masked."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space, action_space = spaces.Discrete(2), ROBOT

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.banned = self.np_random.integers(2, size=2)
        gears = np.arange(3) != (1 if self.banned else 2 - 2 * self.cue)
        self.info = {"action_mask": {"arm": (None, gears)}}
        return self.cue, self.info

    def step(self, action):
        (joints, gear), cue = action["arm"], self.cue
        assert action in ROBOT and self.info["action_mask"]["arm"][1][gear + 1]
        reward = 2 - np.abs(joints - (1 + 2 * cue)).mean() - abs(action["speed"][0] / 500 - 2 * cue)
        reward += sum([gear == 2 * cue - 1, np.mean(action["lamps"] == cue)])
        return cue, reward + (action["load"][0] == 2 * cue - 1), True, False, self.info

    def render(self):
        return np.arange(768, dtype=np.uint8).reshape(16, 16, 3)


@pytest.mark.parametrize("name", SPACES)
def test_every_kind_of_env_and_the_agents_caller_get_actions_in_the_spaces_own_form(name):
    space = SPACES[name]
    single = partial(Strict, space)
    for factory in (vector_of(single, AutoresetMode.SAME_STEP), lambda: StrictTeam(space), single):
        _, policy = collected(factory, make_backend("torch"), 3, 4)
    agent, batch = Agent(policy, "toy", greedy=False, seed=0), batch_space(space, 50)
    single().step(agent.act([0, 0]))
    actions = agent.act(np.zeros((50, 2)))
    assert actions in batch
    assert_same_form(actions, batch.sample())


def test_a_row_has_the_discrete_parts_first_and_each_leaf_finds_its_own():
    space = actions_of(ROBOT, False)
    row = np.array([[0, 1, 0, 4, -0.5, 9, 0.2347]], np.float32)
    (action,) = space.each_as_declared(space.for_env(row))
    expected = {"arm": ([1, 4], -1), "lamps": [1, 0], "load": [2], "speed": [617]}
    np.testing.assert_equal(action, expected)


def test_a_mixed_rollout_is_the_same_fused_and_in_torch():
    fused, plain = (collected(Robot, make_backend(name), 20, 5)[0] for name in ("fused", "torch"))
    torch.testing.assert_close(vars(fused), vars(plain), rtol=1e-4, atol=1e-4)


def test_a_mixed_update_is_the_same_fused_and_in_torch(train):
    words = (*HERE, "total_steps=32", "eval.episodes=0", "algo.optimiser.name=adam")
    fused, plain = (
        runner.load(train(*words, f"backend={name}", env=Robot)).policy.state_dict()
        for name in ("fused", "torch")
    )
    torch.testing.assert_close(fused, plain, rtol=1e-3, atol=2e-5)


def test_ppo_learns_a_masked_mixed_action_fused_and_every_command_takes_the_run(train, tmp_path):
    words = (*QUICK_LEARNING, "eval.episodes=16")
    stopped = train(*words, "total_steps=3000", env=Robot)
    result = runner.resume(stopped, "total_steps=6000", env=Robot)
    assert result.summary["backend"] == "fused"
    assert result.eval_return > 4.5
    assert any("action['speed'] has more than 64" in text for text in stopped.summary["notices"])
    assert runner.evaluate(result, env=Robot).mean > 4.5
    assert runner.play(result, out=tmp_path / "play.gif", env=Robot).path.exists()
    assert "int *action_arm_1" in runner.export(result, format="c").read_text()
    observation, info = (env := Robot()).reset(seed=0)
    assert env.step(runner.load(result).act(observation, mask=info["action_mask"]))[1] > 4
    assert all(finding.passed for finding in check_env(config_of(Robot), 0, 5, native.Pool(1)))


@pytest.mark.parametrize(
    ("algo", "name"),
    [("dqn", "discrete"), ("pqn", "discrete"), ("sac", "continuous"), ("ppo", "integers")],
)
def test_each_algorithm_trains_fused_on_the_spaces_that_it_takes(train, algo, name):
    words = ["env.workers=0", "env.num_envs=4", "eval.episodes=1", "total_steps=128"]
    words += ["policy.scaling.kind=none", "policy.hidden_size=8", "algo.minibatch_size=16"]
    words += ["algo.learning_starts=64"] * (algo not in ("ppo", "pqn"))
    result = train(f"algo={algo}", *words, env=lambda: Strict(SPACES[name]))
    assert result.summary["backend"] == "fused"
    assert f"/{'discrete' if name == 'discrete' else 'continuous'}/" in result.summary["recipe"]


@pytest.mark.parametrize(
    ("algo", "space", "message"),
    [
        ("dqn", ROBOT, "continuous parts too. Use algo=ppo"),
        ("sac", ROBOT, "discrete parts too. Use algo=ppo"),
        ("dqn", SPACES["bytes"], "Use algo=sac, algo=td3 or algo=ppo"),
        ("sac", SPACES["integers"], "Use algo=dqn"),
        ("td3", ROBOT, "TD3 needs continuous actions.*discrete parts too. Use algo=ppo"),
        ("td3", SPACES["integers"], "Use algo=dqn, algo=rainbow, algo=pqn or algo=ppo"),
        ("td3", spaces.Box(-LARGEST, LARGEST, (1,)), "counts as unbounded.*algo=ppo"),
        ("sac", spaces.Box(-LARGEST, LARGEST, (1,)), "counts as unbounded.*algo=ppo"),
    ],
)
def test_an_algorithm_that_cannot_take_a_space_names_one_that_can(train, algo, space, message):
    with pytest.raises(InputError, match=message):
        train(f"algo={algo}", env=lambda: Strict(space))


@pytest.mark.parametrize("low", [-LARGEST, -1e20, 0])
def test_bounds_that_stand_for_infinity_act_as_infinite_ones(low):
    space = actions_of(spaces.Box(low, LARGEST, (1,)), False)
    assert space.for_env(np.array([[3], [-2]], "f")).tolist() == [[3], [max(low, -2)]]
    assert ["count as unbounded" in note for note in space.notes()] == [True]


def test_an_unbounded_integer_is_the_rounded_output():
    space = actions_of(spaces.Box(np.array([-np.inf, 5]), np.inf, dtype=np.int32), False)
    rows = space.for_env(np.array([[-2.7, 1.2], [1e30, -1e30]], "f"))
    assert space.as_declared(rows).tolist() == [[-3, 6], [2**31 - 1, 5]]


def test_only_wide_bounds_get_a_warning_that_names_them():
    def notes(bound):
        return [*actions_of(spaces.Dict(a=spaces.Box(-bound, bound, (2,))), False).notes()]

    assert notes(2) == notes(np.inf) == []
    (warning,) = notes(100)
    assert "action['a'] has the wide bounds -100 to 100" in warning and "narrow" in warning


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Dict(say=spaces.Text(3)), r"action\['say'\] is a Text space. These work"),
        (spaces.Tuple([spaces.Tuple([])]), r"action\[0\] is an empty Tuple"),
        (spaces.Box(0, 1, (0,)), "the action is empty"),
        (spaces.Tuple([spaces.Discrete(2, start=2**25), spaces.Box(0, 1)]), "Start it at 0"),
    ],
)
def test_a_space_that_cannot_work_is_refused(space, message):
    with pytest.raises(ValueError, match=message):
        actions_of(space, False)


@pytest.mark.parametrize("space", [spaces.MultiBinary(2), spaces.Box(0, 1), *SPACES.values()])
def test_stored_actions_equal_the_envs(space):
    stored = json.loads(json.dumps(asdict(actions := actions_of(space, False))))
    if space not in SPACES.values():
        del stored["leaves"]  # as in the first release
    assert TypeAdapter(Actions).validate_python(stored) == actions
