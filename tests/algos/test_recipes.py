"""The off-policy recipes reach their thresholds. `bench matrix` does the same on more seeds."""

import json
import math

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "words",
    [
        "env=cartpole algo=dqn",
        "env=cartpole algo=rainbow algo.storage=bfloat16",
        "env=acrobot algo=dqn",
        "env=acrobot algo=rainbow",
        "env=mountain_car algo=dqn",
        "env=pendulum algo=sac",
    ],
)
def test_the_median_of_three_seeds_is_solved(train, words):
    def solved(seed):
        return train(*words.split(), f"seed={seed}", "threads=1").summary["solved"]

    first, second = solved(1), solved(2)
    assert first if first == second else solved(3)


@pytest.mark.parametrize(("hindsight", "least", "most"), [("future", 0.95, 1), ("none", 0, 0.01)])
def test_twenty_bits_are_solved_with_hindsight_alone(train, hindsight, least, most):
    score = train("env=bit_flip", "algo=dqn", f"algo.hindsight={hindsight}", "threads=1").summary[
        "eval"
    ]
    assert (
        least <= score["mean"] + score["mean_length"] <= most
    )  # only a hit is a step that is free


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
        "env=cartpole",
        "algo=rainbow",
        "precision=bf16",
        "backend=torch",
        "threads=1",
        *small,
        *steps,
    )
    records = [
        json.loads(line) for line in (result.run_dir / "metrics.jsonl").read_text().splitlines()
    ]
    assert (result.summary["precision"], result.summary["status"]) == ("bf16", "finished")
    assert records[-1]["updates"] >= 5000
    assert all(
        math.isfinite(record["loss"]) and not record["rejected_priorities"] for record in records
    )
