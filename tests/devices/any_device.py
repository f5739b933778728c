"""Checks that hold on any device, simulated or real."""

import runner
from runner.storage.checkpoint import weights_sha256
from tests.building import assert_same_weights

TASK = ("env.length=2", "env.truncate=1", "policy.scaling.kind=running", "algo.horizon=8")
OFF_POLICY = [
    ("algo=rainbow", "env.actions=4", "env.banned=1", "env.length=3", "algo.storage=bfloat16"),
    ("algo=sac", "env.continuous=1", "env.length=3", "env.truncate=1"),
    ("algo=dqn", "env=bit_flip", "env.bits=4", "algo.hindsight=future"),
    ("algo=sac", "env.continuous=1", "algo.atoms=5", "algo.normalise_rewards=true"),
]


def check_learning_and_moving(train, learner, actor, other):
    steps = ("total_steps=48000", "algo.learning_rate=0.01", "env.num_envs=128")
    result = train(f"device={learner}", f"inference_device={actor}", *TASK, *steps)
    assert (result.summary["device"], result.summary["inference_device"]) == (learner, actor)
    assert result.eval_return > 0.9
    assert weights_sha256(runner.load(result).policy) == result.summary["weights_sha256"]
    for device in ("cpu", other):
        score = runner.evaluate(result, f"device={device}", f"inference_device={device}")
        assert abs(score.mean - result.eval_return) < 0.01


def check_same_weights(train, *overrides, both=()):
    gentle = ("algo.optimiser.epsilon=1e-4", "algo.learning_rate=3e-4", "algo.minibatch_size=200")
    common = (*TASK, *gentle, "total_steps=1500", "eval.episodes=0", *both)
    assert_same_weights(train(*common, *overrides), train(*common, "backend=torch"))


def check_same_off_policy_weights(train, options, *overrides):
    few = ("recipe=none", "env.num_envs=20", "total_steps=320", "algo.learning_starts=0")
    common = (*options, *few, "algo.updates_per_step=0.0125", "algo.optimiser.epsilon=1e-4")
    common += (
        "policy.scaling.kind=none",
        "policy.num_layers=1",
        "eval.episodes=0",
        "algo.capacity=200",
    )
    assert_same_weights(result := train(*common, *overrides), train(*common))
    return result
