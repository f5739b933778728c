"""Whole runs on tiny envs whose answers are known."""

import json

import pytest
import torch

import runner
from tests.building import assert_close

CONSTANT_REWARD = (
    "env.actions=1",
    "env.step_reward=1",
    "env.prize=0",
    "env.length=5",
    "algo.gamma=0.9",
    "total_steps=500000",
)


def first_value(result):
    policy = runner.load(result.run_dir).policy
    return policy(torch.tensor([[0.0, 1.0]]))[1].item()


def test_a_truncated_episode_is_worth_what_an_endless_one_is(train, backend):
    result = train(*CONSTANT_REWARD, "env.truncate=1", "env.clock=0", f"backend={backend}")
    assert first_value(result) == pytest.approx(10, abs=0.05)


def test_a_terminated_episode_is_worth_its_own_rewards(train, backend):
    result = train(*CONSTANT_REWARD, f"backend={backend}")
    assert first_value(result) == pytest.approx(4.0951, abs=0.02)


def test_a_reward_on_the_last_step_of_the_horizon_alone_is_learnt(train, backend):
    result = train("env.length=8", "algo.horizon=8", "env.actions=4", f"backend={backend}")
    assert result.eval_return > 0.95


def test_a_last_minibatch_of_one_sample_gives_no_nan(train, backend):
    sizes = ("env.num_envs=13", "algo.horizon=5", "algo.minibatch_size=64", "total_steps=6500")
    result = train(*sizes, "algo.optimiser.name=adam", f"backend={backend}")
    assert all(
        weights.isfinite().all() for weights in runner.load(result.run_dir).policy.parameters()
    )
    assert result.eval_return > 0.8


def test_a_batch_of_one_sample_gives_no_nan(train, backend):
    sizes = ("env.num_envs=1", "algo.horizon=1", "algo.minibatch_size=1", "total_steps=20")
    assert train(*sizes, f"backend={backend}").summary["status"] == "finished"


def test_with_no_learning_the_fit_sees_the_policy_that_collected(train, backend):
    breakout = (
        "env=breakout",
        "total_steps=50000",
        "eval.episodes=0",
        "policy.scaling.kind=running",
    )
    result = train(*breakout, "algo.learning_rate=0", "algo.epochs=2", f"backend={backend}")
    for line in (result.run_dir / "metrics.jsonl").read_text().splitlines():
        record = json.loads(line)
        assert abs(record["kl"]) < 1e-6
        assert record["clip_fraction"] == 0


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_both_backends_reach_the_same_weights_in_a_few_updates(train, instruction_set, optimiser):
    task = ("env.length=3", "env.actions=5", "env.truncate=1", "env.num_envs=21", "algo.epochs=2")
    rest = ("total_steps=2000", "algo.minibatch_size=250", "policy.scaling.kind=running")
    # Without rounding noise in Adam's denominator, or in the null space of Muon's matrices.
    steady = ("algo.optimiser.epsilon=1e-4", "algo.learning_rate=3e-4", "policy.hidden_size=19")
    choice = (f"algo.optimiser.name={optimiser}", f"instruction_set={instruction_set}")
    plain, fused = (
        runner.load(train(*task, *rest, *steady, *choice, f"backend={backend}").run_dir).policy
        for backend in ("torch", "fused")
    )
    for name, expected in plain.state_dict().items():
        assert_close(fused.state_dict()[name], expected, 1e-3)


@pytest.mark.parametrize(
    "overrides",
    [
        ("total_steps=200000",),
        ("total_steps=20000", "env.num_envs=77", "algo.minibatch_size=999", "env.max_steps=50"),
        ("total_steps=30000", "policy.hidden_size=150", "policy.scaling.kind=running"),
    ],
)
def test_one_seed_gives_the_same_weights_on_1_2_and_3_threads(train, overrides):
    same = ("env=breakout", "eval.episodes=8", "env.max_steps=300", *overrides)
    summaries = [train(*same, f"threads={threads}").summary for threads in (1, 2, 3)]
    assert {summary["backend"] for summary in summaries} == {"fused"}
    assert len({(summary["weights_sha256"], summary["eval_return"]) for summary in summaries}) == 1
    assert train(*same, "seed=2").summary["weights_sha256"] != summaries[0]["weights_sha256"]


@pytest.mark.slow
def test_the_default_recipe_solves_breakout_on_nine_of_ten_seeds(train):
    summaries = [train("env=breakout", f"seed={seed}").summary for seed in range(1, 11)]
    assert {(s["backend"], s["eval"]["episodes"]) for s in summaries} == {("fused", 256)}
    assert sum(summary["eval_return"] >= 850 for summary in summaries) >= 9
