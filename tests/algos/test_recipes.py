"""Recipes other than PPO's reach their thresholds. `bench matrix` tries more seeds."""

import math

import pytest

from tests.building import holds_for
from tests.storage.folders import records

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "words",
    [
        "env=cartpole algo=dqn",
        "env=cartpole algo=rainbow algo.storage=bfloat16",
        pytest.param("env=acrobot algo=dqn", marks=pytest.mark.long),
        pytest.param("env=acrobot algo=rainbow", marks=pytest.mark.long),
        pytest.param("env=mountain_car algo=dqn", marks=pytest.mark.long),
        pytest.param("env=cartpole algo=pqn", marks=pytest.mark.long),
        pytest.param("env=acrobot algo=pqn", marks=pytest.mark.long),
        "env=pendulum algo=sac",
        pytest.param("env=pendulum algo=td3", marks=pytest.mark.long),
    ],
)
def test_the_median_of_three_seeds_is_solved(train, words):
    runs = (train(*words.split(), f"seed={seed}") for seed in (1, 2, 3))
    assert holds_for(2, (run.summary["solved"] for run in runs))


@pytest.mark.parametrize(("hindsight", "least", "most"), [("future", 0.95, 1), ("none", 0, 0.01)])
@pytest.mark.long
def test_twenty_bits_are_solved_only_with_hindsight(train, hindsight, least, most):
    score = train("env=bit_flip", "algo=dqn", f"algo.hindsight={hindsight}").summary["eval"]
    # Each step gives -1, except one that reaches the goal. So this sum is the success rate.
    assert least <= score["mean"] + score["mean_length"] <= most


@pytest.mark.long
def test_rainbow_in_bf16_stays_finite_for_five_thousand_updates(train):
    small = (
        "policy.hidden_size=16",
        "policy.num_layers=1",
        "algo.minibatch_size=16",
        "algo.capacity=256",
    )
    steps = (
        "total_steps=10240",
        "algo.updates_per_step=0.5",
        "algo.learning_starts=0",
        "eval.episodes=0",
    )
    result = train(
        "env=cartpole", "algo=rainbow", "precision=bf16", "backend=torch", *small, *steps
    )
    log = records(result.run_dir)
    assert (result.summary["precision"], result.summary["status"]) == ("bf16", "finished")
    assert log[-1]["updates"] >= 5000
    assert all(
        math.isfinite(record["loss"]) and not record["rejected_priorities"] for record in log
    )
