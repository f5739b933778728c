"""PQN against plain loops, and on tasks with known answers."""

import itertools
from dataclasses import replace

import pytest
import torch

import runner
from runner.algos.pqn import PQN, q_loss
from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.envs.actions import Actions, Readout
from runner.errors import InputError
from runner.policies.distributions import ActionValues
from tests.building import assert_close, assert_same_weights, make_backend, make_envs, random_policy
from tests.storage.folders import records

SMALL = ("algo=pqn", "recipe=none", "env.num_envs=32", "algo.horizon=8", "algo.minibatch_size=64")
SMALL += ("eval.greedy=true", "policy.scaling.kind=none")


@pytest.fixture(scope="module")
def make_pqn():
    tree = compose_tree(["algo=pqn", "env=probe", "recipe=none"])
    default = check_run(tree, pytest.fail).config.algo.config

    def make(backend, env, **changes):
        envs = make_envs("probe", 10, **env)
        config = replace(default, **{"horizon": 7, "minibatch_size": 35} | changes)
        actions = replace(envs.spaces.actions, readout=config.readout(envs.spaces))
        policy = random_policy(envs.spaces.observations, actions, 16, 1)
        return PQN(config, policy, envs, backend)

    return make


def test_the_loss_is_half_the_squared_error_of_each_parts_taken_action():
    space = Actions((2,), (2, 3), readout=Readout("values"))
    q = ActionValues(space, torch.tensor([[1.0, 2, 3, 4, 5], [6, 7, 8, 9, 10]]))
    batch = {"actions": torch.tensor([[1, 0], [0, 2]]), "returns": torch.tensor([4.0, 7])}
    first, second = (2**2 + 1**2) / 4, (1**2 + 3**2) / 4
    results = q_loss(q, **batch)
    assert_close(results["loss"], (first + second) / 2)
    assert_close(results["q_value"], (2 + 3 + 6 + 10) / 4)
    assert_close(q_loss(q, **batch, weights=torch.tensor([0.0, 1]))["loss"], second / 2)


@pytest.mark.parametrize("banned", [0, 2])
@pytest.mark.parametrize("truncate", [0, 1])
def test_the_returns_are_pengs_q_lambda_returns(make_pqn, backend, truncate, banned):
    task = {"length": 3, "actions": 4, "parts": 2, "step_reward": 0.3}
    task |= {"truncate": truncate, "banned": banned}
    gamma, lam, scale = 0.9, 0.6, 0.5
    rules = {"gamma": gamma, "q_lambda": lam, "reward_scale": scale, "learning_rate": 0}
    pqn = make_pqn(make_backend(backend), task, **rules)
    pqn.update(0, 0.1)

    # A second batch of envs replays the actions, and shows each next observation and mask.
    envs, rollout = make_envs("probe", 10, **task), pqn.rollout
    following, final = torch.zeros(2, *rollout.observations[0].shape)
    rewards, (terminated, truncated) = torch.zeros(10), torch.zeros(2, 10, dtype=torch.bool)
    next_values = []
    for t, actions in enumerate(rollout.actions):
        results = (following, rewards, terminated, truncated, final)
        envs.step(actions.numpy(), *(x.numpy() for x in results))
        q = pqn.policy(torch.where(truncated[:, None], final, following))[0].detach()
        if banned:
            envs.mask((legal := torch.zeros(10, 9, dtype=torch.bool)).numpy())
            q[~torch.where(truncated[:, None], rollout.masks[t], legal)] = -torch.inf
        next_values.append((q[:, :4].amax(1) + q[:, 4:].amax(1)) / 2)

    expected = torch.zeros(7, 10)
    for env, t in itertools.product(range(10), reversed(range(7))):
        future = 0 if rollout.terminated[t, env] else next_values[t][env]
        if t < 6 and not (rollout.terminated[t, env] or rollout.truncated[t, env]):
            future = (1 - lam) * future + lam * expected[t + 1, env]
        expected[t, env] = scale * rollout.rewards[t, env] + gamma * future
    assert (rollout.truncated if truncate else rollout.terminated).sum() == 20
    assert_close(pqn.returns, expected)


@pytest.mark.parametrize(("truncate", "expected"), [(1, 10), (0, 4.0951)])
def test_an_episodes_first_value_is_its_closed_form(make_pqn, truncate, expected):
    env = {"length": 5, "step_reward": 1, "prize": 0, "truncate": truncate, "clock": 1 - truncate}
    rules = {"gamma": 0.9, "learning_rate": 0.03, "exploration_end": 1}
    pqn = make_pqn(make_backend("fused", threads=1), env, **rules)
    pqn.policy.scaling.offset.fill_(0.4)  # Centred inputs let a small network fit the values.
    pqn.policy.scaling.scale.fill_(4)
    for index in range(200):
        pqn.update(index, index / 200)
    q = pqn.policy(torch.tensor([[0.0, 1, 0]]))[0]
    assert q[0].tolist() == pytest.approx([expected] * 2, rel=0.02)


def test_masked_actions_of_several_parts_are_learnt_and_none_is_illegal(train):
    task = ("env.actions=4", "env.parts=2", "env.banned=1", "env.length=2")
    result = train(*SMALL, *task, "total_steps=12800", "log.interval=1280", "eval.episodes=2000")
    assert (result.summary["backend"], result.summary["notices"]) == ("fused", [])
    best = (3 / 4 + 4 / 5) / 2  # The cue itself may be the masked action.
    assert result.eval_return == pytest.approx(best, abs=0.03)
    log = records(result.run_dir)
    assert {record["episode_illegal"] for record in log} == {0}
    # The first record's update starts at 8% of the run, and epsilon falls over the first 20%.
    assert [log[0]["exploration"], log[2]["exploration"]] == pytest.approx([0.62, 0.05])
    assert log[-1]["updates"] == 2 * 12800 / 64
    assert runner.evaluate(result).mean == result.eval_return


def test_a_recurrent_policy_learns_to_remember_a_cue(train):
    task = ("env.memory=1", "env.length=3", "policy=mingru", "policy.hidden_size=16")
    result = train(*SMALL, *task, "total_steps=12000")
    assert (result.summary["backend"], result.eval_return) == ("fused", 1)


def test_a_cnn_with_layer_norm_gets_torchs_weights_and_the_same_on_any_threads(train):
    words = (*SMALL, "policy=cnn", "policy.hidden_size=8", "policy.convolutions=[[4,3,2]]")
    words += ("env.pixels=7", "algo.minibatch_size=256", "algo.optimiser.epsilon=1e-4")
    words += ("total_steps=512", "eval.episodes=0")
    one, two, plain = (train(*words, x) for x in ("threads=1", "threads=2", "backend=torch"))
    assert one.summary["backend"] == "fused"
    assert one.summary["weights_sha256"] == two.summary["weights_sha256"]
    assert_same_weights(one, plain)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("algo=pqn", True),
        ("algo=pqn recipe=none policy=cnn", True),
        ("algo=pqn policy.layer_norm=false", False),
        ("algo=dqn", False),
    ],
)
def test_layer_norm_is_on_by_default_for_pqn_alone(words, expected):
    assert compose_tree(["env=cartpole", *words.split()])["policy"]["layer_norm"] is expected


def test_a_recipe_may_switch_layer_norm_off_and_the_run_says_so(train, tmp_path):
    (tmp_path / "conf/recipe").mkdir(parents=True)
    text = "# @package _global_\npolicy:\n  layer_norm: false\n"
    (tmp_path / "conf/recipe/plain.yaml").write_text(text)
    words = ("algo=pqn", "recipe=plain", "total_steps=1", "eval.episodes=0")
    (notice,) = train(*words, config_dir=tmp_path / "conf").summary["notices"]
    assert "set policy.layer_norm=true" in notice


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env.continuous=1", "PQN needs discrete actions"),
        ("env.banned=1 policy=lstm", "the policy cannot be recurrent"),
        ("algo.minibatch_size=257", "larger than the batch of 256"),
    ],
)
def test_what_cannot_work_is_refused(train, words, message):
    with pytest.raises(InputError, match=message):
        train(*SMALL, *words.split())
