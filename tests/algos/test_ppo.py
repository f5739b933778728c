"""Whole runs on tiny envs whose answers are known."""

import pytest
import torch

import runner
from runner.extension import native
from tests.building import assert_same_weights, holds_for
from tests.marks import mostly_long
from tests.storage.folders import records

CONSTANT_REWARD = (
    "env.actions=1",
    "env.step_reward=1",
    "env.prize=0",
    "env.length=5",
    "algo.gamma=0.9",
)


# Learning in torch is slow, and other tests show that both backends reach the same weights.
torch_is_long = pytest.mark.parametrize("backend", mostly_long(["fused", "torch"]))


def first_value(result):
    return runner.load(result).policy(torch.tensor([[0.0, 1.0]]))[1].item()


def test_a_truncated_episode_is_worth_what_an_endless_one_is(train, backend):
    sizes = ("env.num_envs=16", "algo.minibatch_size=128", "total_steps=40000")
    result = train(*CONSTANT_REWARD, *sizes, "env.truncate=1", "env.clock=0", f"backend={backend}")
    assert first_value(result) == pytest.approx(10, abs=0.05)


@torch_is_long
def test_a_terminated_episode_is_worth_its_own_rewards(train, backend):
    result = train(*CONSTANT_REWARD, "total_steps=500000", f"backend={backend}")
    assert first_value(result) == pytest.approx(4.0951, abs=0.02)


def test_a_reward_on_the_last_step_of_the_horizon_alone_is_learnt(train, backend):
    result = train("env.length=8", "algo.horizon=8", "env.actions=4", f"backend={backend}")
    assert result.eval_return > 0.95


def test_a_last_minibatch_of_one_sample_gives_no_nan(train, backend):
    sizes = ("env.num_envs=13", "algo.horizon=5", "algo.minibatch_size=64", "total_steps=6500")
    result = train(*sizes, "algo.optimiser.name=adam", f"backend={backend}")
    assert all(weights.isfinite().all() for weights in runner.load(result).policy.parameters())
    assert result.eval_return > 0.8


def test_a_batch_of_one_sample_gives_no_nan(train, backend):
    sizes = ("env.num_envs=1", "algo.horizon=1", "algo.minibatch_size=1", "total_steps=20")
    assert train(*sizes, f"backend={backend}").summary["status"] == "finished"


def test_with_no_learning_the_update_sees_the_rollouts_log_probs(train, backend):
    breakout = (
        "env=breakout",
        "total_steps=20000",
        "eval.episodes=0",
        "policy.scaling.kind=running",
    )
    result = train(*breakout, "algo.learning_rate=0", "algo.epochs=2", f"backend={backend}")
    for record in records(result.run_dir):
        assert abs(record["kl"]) < 1e-6
        assert record["clip_fraction"] == 0


@pytest.mark.parametrize(
    ("policy", "task"),
    [("mingru", "env.truncate=1"), ("lstm", "env.continuous=1"), ("lstm", "env.banned=1")],
)
def test_with_no_learning_a_recurrent_update_sees_the_rollouts_log_probs(
    train, backend, policy, task
):
    """Episodes of 7 steps end inside segments of 16, and continue across rollouts."""
    shape = (
        "env.length=7",
        "env.actions=3",
        "algo.horizon=16",
        "total_steps=4096",
        "log.interval=1",
    )
    words = (f"policy={policy}", "policy.hidden_size=12", f"backend={backend}", "eval.episodes=0")
    seen = []

    def sharpen(record, live):
        seen.append(record)
        with torch.no_grad():  # or all actions would be as likely, whatever the state
            [*live.parameters()][-2].normal_()

    train(*shape, *words, task, "algo.learning_rate=0", callback=sharpen)
    assert len(seen) == 4
    assert all(abs(record["kl"]) < 1e-6 and record["clip_fraction"] == 0 for record in seen)


MEMORY = ("env.memory=1", "env.length=5", "env.actions=3", "algo.horizon=8", "env.num_envs=256")
MEMORY += ("algo.learning_rate=0.01", "policy.hidden_size=16")


@pytest.mark.parametrize(("policy", "steps"), [("mingru", 300_000), ("lstm", 120_000)])
@torch_is_long
def test_a_recurrent_policy_solves_a_task_that_needs_memory(train, backend, policy, steps):
    words = (f"policy={policy}", "policy.num_layers=1", f"total_steps={steps}")
    assert train(*MEMORY, *words, f"backend={backend}").eval_return > 0.95


def test_an_mlp_stays_at_chance_on_a_task_that_needs_memory(train):
    result = train(*MEMORY, "total_steps=300000", "eval.episodes=4000")
    assert result.eval_return == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize(
    ("task", "best"),
    [
        (("env.parts=3",), 1),
        (("env.parts=2", "env.continuous=1"), 1),
        (("env.continuous=1", "policy.separate_critic=true", "policy.activation=tanh"), 1),
        (("env.actions=4", "env.banned=1"), 3 / 4),  # the cue itself may be the banned one
        (("env.actions=4", "env.banned=2", "env.parts=2"), (2 / 4 + 3 / 5) / 2),
        (("env.actions=3", "env.pixels=6", "policy.activation=gelu"), 1),
    ],
)
@torch_is_long
def test_each_kind_of_action_is_learnt_and_none_is_ever_illegal(train, backend, task, best):
    steps = 100_000 if "env.continuous=1" in task else 30_000
    words = ("algo.learning_rate=0.01", f"total_steps={steps}", f"backend={backend}")
    result = train(*task, *words, "eval.episodes=4000", "eval.greedy=true")
    assert result.summary["backend"] == backend
    assert result.eval_return == pytest.approx(best, abs=0.025)
    assert {record["episode_illegal"] for record in records(result.run_dir)} == {0}


def test_a_cnn_learns_from_pixels(train):
    task = ("env.pixels=12", "env.actions=4", "policy=cnn", "policy.hidden_size=32")
    assert train(*task, "total_steps=24000", "eval.greedy=true").eval_return == 1


@pytest.mark.parametrize("epochs", [0.3, 1.42, 3])
def test_a_fraction_of_an_epoch_is_met_on_average(train, epochs):
    result = train(f"algo.epochs={epochs}", "total_steps=102400", "log.interval=1")
    epoch_counts = [record["epochs"] for record in records(result.run_dir)]
    assert sum(epoch_counts) / 50 == pytest.approx(epochs, abs=0.01)
    assert max(epoch_counts) - min(epoch_counts) <= 1 / 4


def test_the_kl_limit_ends_an_update_before_the_policy_moves_far(train, backend):
    hasty = ("algo.epochs=20", "algo.clip=100", "total_steps=2048", f"backend={backend}")
    runs = [train(*hasty, f"algo.kl_limit={kl}") for kl in ("null", 0.01)]
    (free,), (limited,) = (records(run.run_dir) for run in runs)
    assert (free["epochs"], free["kl"] > 0.1) == (20, True)
    assert 0 < limited["epochs"] < 10
    assert limited["kl"] < 0.01


@pytest.mark.parametrize(
    "options",
    [
        ("algo.vtrace=true", "algo.epochs=3"),
        ("algo.priority_alpha=0.8", "algo.value_clip=0.2"),
    ],
)
def test_the_options_still_learn_a_delayed_reward(train, options):
    result = train("env.length=4", "env.actions=3", *options)
    assert (result.summary["backend"], result.eval_return > 0.95) == ("fused", True)


OPTIONS = [
    ("algo.optimiser.name=adam",),
    ("algo.optimiser.name=muon",),
    ("policy=mingru", "algo.vtrace=true", "algo.vtrace_c_clip=0.9", "env.banned=2"),
    ("policy=lstm", "algo.priority_alpha=1", "algo.value_clip=0.01", "env.continuous=1"),
]


@pytest.mark.parametrize("options", OPTIONS)
def test_both_backends_reach_the_same_weights_in_a_few_updates(train, options):
    task = ("env.length=3", "env.actions=5", "env.truncate=1", "env.num_envs=21", "algo.epochs=2")
    rest = ("total_steps=2000", "algo.minibatch_size=250", "policy.scaling.kind=running")
    # These keep rounding noise out of Adam's denominator and the null space of Muon's matrices.
    steady = ("algo.optimiser.epsilon=1e-4", "algo.learning_rate=3e-4", "policy.hidden_size=19")
    words = (*task, *rest, *steady, *options, "eval.episodes=0")
    expected = train(*words, "backend=torch")
    for name in native.instruction_sets():
        assert_same_weights(train(*words, "backend=fused", f"instruction_set={name}"), expected)


@pytest.mark.parametrize(
    "overrides",
    [
        ("total_steps=30000",),
        ("total_steps=6000", "env.num_envs=77", "algo.minibatch_size=999", "env.max_steps=50"),
        ("total_steps=10000", "policy.hidden_size=150", "policy.scaling.kind=running"),
        ("total_steps=20000", "policy.scaling.kind=auto", "algo.normalise_rewards=true"),
        (
            "total_steps=6000",
            "recipe=none",
            "env.num_envs=77",
            "policy=mingru",
            "algo.vtrace=true",
        ),
        (
            "total_steps=5000",
            "recipe=none",
            "env.num_envs=77",
            "policy=lstm",
            "algo.priority_alpha=1",
        ),
    ],
)
def test_one_seed_gives_the_same_weights_on_1_2_and_3_threads(train, overrides):
    same = ("env=breakout", "eval.episodes=8", "env.max_steps=100", *overrides)
    summaries = [train(*same, f"threads={threads}").summary for threads in (1, 2, 3)]
    assert {summary["backend"] for summary in summaries} == {"fused"}
    assert len({(summary["weights_sha256"], summary["eval_return"]) for summary in summaries}) == 1


def test_another_seed_gives_other_weights(train):
    first, second = (train("total_steps=1", f"seed={seed}").summary for seed in (1, 2))
    assert first["weights_sha256"] != second["weights_sha256"]


@pytest.mark.slow
@pytest.mark.long
def test_the_default_recipe_solves_breakout_on_nine_of_ten_seeds(train):
    def solves(seed):
        summary = train("env=breakout", f"seed={seed}").summary
        assert (summary["backend"], summary["eval"]["episodes"]) == ("fused", 256)
        return summary["eval_return"] >= 850

    assert holds_for(9, map(solves, range(1, 11)))
