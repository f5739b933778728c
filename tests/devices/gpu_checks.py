"""Tests that hold on any `Gpu`, simulated or real. The file that imports them gives `gpu`."""

import pytest
import torch

import runner
from runner.algos.ppo import PPO, ppo_loss
from runner.backends.eager.collect import eager_collect
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.devices.transfer import CPU, Replica
from runner.errors import DivergenceError, EnvError
from tests.building import assert_same_weights, make_backend, make_envs, random_policy
from tests.devices import any_device
from tests.marks import mostly_long
from tests.storage.folders import untimed

# Enough updates for a warm-up, a capture and replays. The last minibatch is a shorter one.
PPO_RUN = (
    *("env.num_envs=16", "algo.horizon=4", "algo.minibatch_size=24", "total_steps=320"),
    *("env.length=3", "env.truncate=1", "policy.hidden_size=8", "policy.num_layers=1"),
    *("algo.optimiser.epsilon=1e-4", "algo.learning_rate=1e-3", "algo.epochs=1"),
    *("policy.scaling.kind=running", "eval.episodes=0", "threads=1", "log.interval=128"),
)


def assert_as_on_the_cpu(train, result, *words):
    expected = train(*words, "backend=torch")
    assert_same_weights(result, expected)
    for actual, wanted in zip(untimed(result.run_dir), untimed(expected.run_dir), strict=True):
        assert actual == pytest.approx(wanted, rel=1e-2, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        ("algo.schedule=linear", "algo.entropy_schedule=cosine", "algo.entropy_weight=0.5"),
        ("policy=mingru", "algo.vtrace=true", "env.banned=1", "algo.normalise_rewards=true"),
        ("policy=lstm", "env.continuous=1", "algo.priority_alpha=1", "policy.scaling.kind=auto"),
    ],
    ids=lambda options: options[0],
)
def test_ppo_in_graphs_gives_the_weights_and_metrics_of_the_cpu(train, gpu, options):
    result = train(*PPO_RUN, *options, f"device={gpu.device}", f"inference_device={gpu.device}")
    assert (result.summary["backend"], result.summary["notices"]) == ("fused", [])
    assert_as_on_the_cpu(train, result, *PPO_RUN, *options)


@pytest.mark.parametrize(
    "option", ["env.banned=0", pytest.param("env.banned=1", marks=pytest.mark.long)]
)
def test_pqn_in_graphs_gives_the_weights_and_metrics_of_the_cpu(train, gpu, option):
    words = (*PPO_RUN, "algo=pqn", "recipe=none", option)
    result = train(*words, f"device={gpu.device}", f"inference_device={gpu.device}")
    assert (result.summary["backend"], result.summary["notices"]) == ("fused", [])
    assert_as_on_the_cpu(train, result, *words)


@pytest.mark.parametrize("options", any_device.OFF_POLICY, ids=lambda options: options[0])
def test_an_off_policy_update_as_one_graph_gives_the_weights_of_the_cpu(train, gpu, options):
    on_gpu = (f"device={gpu.device}", f"inference_device={gpu.device}")
    summary = any_device.check_same_off_policy_weights(train, options, *on_gpu).summary
    assert summary["backend"] == "fused"
    assert "update" in summary["seconds_by_step"]


def test_td3s_cycle_as_one_graph_gives_the_weights_of_the_cpu(train, gpu):
    on_gpu = (f"device={gpu.device}", f"inference_device={gpu.device}")
    options = ("algo=td3", "env.continuous=1", "env.length=3", "algo.horizon=2")
    summary = any_device.check_same_off_policy_weights(train, options, *on_gpu).summary
    assert summary["backend"] == "fused"


def test_a_cpu_actor_feeds_a_learner_in_graphs(train, gpu):
    result = train(*PPO_RUN, f"device={gpu.device}", "inference_device=cpu")
    assert result.summary["backend"] == "fused"
    assert_as_on_the_cpu(train, result, *PPO_RUN)


def test_a_run_moves_between_gpu_and_cpu_with_its_episodes_under_way(train, gpu):
    words = (*PPO_RUN, "algo.schedule=constant", "policy=mingru", "total_steps=640")
    moved = train(*words, "total_steps=128")
    there = (f"device={gpu.device}", f"inference_device={gpu.device}")
    assert runner.resume(moved, "total_steps=512", *there).summary["backend"] == "fused"
    runner.resume(moved, "total_steps=640", "device=cpu", "inference_device=cpu")
    assert_as_on_the_cpu(train, moved, *words)


def test_an_evaluation_on_the_gpu_gives_the_score_of_the_cpu(train, gpu):
    result = train(*PPO_RUN)
    here, there = (
        runner.evaluate(result, "eval.episodes=20", f"device={d}", f"inference_device={d}")
        for d in ("cpu", gpu.device)
    )
    assert there.mean == pytest.approx(here.mean)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("probe", {"length": 2, "truncate": 1, "banned": 1, "actions": 3}),
        ("forage", {"max_steps": 4}),
    ],
)
def test_a_replayed_rollout_is_the_plain_one_in_every_tensor(gpu, name, parameters):
    gpu_envs, envs = (make_envs(name, 6, **parameters) for _ in range(2))
    policy = random_policy(envs.spaces.observations, envs.spaces.actions, 1, 0).to(gpu.device)
    backend = make_backend("auto", devices=[gpu.device] * 2)
    rollout = Rollout.zeros(3, envs.count, envs.spaces, gpu.device, sequels=True)
    collect = backend.collect(Collect(policy, gpu_envs, rollout))
    expected = Rollout.zeros(3, envs.count, envs.spaces, sequels=True)
    plain = eager_collect(Collect(Replica(policy, CPU).module, envs, expected))
    for first_step in range(0, 12, 3):
        collect(first_step)
        plain(first_step)
        for actual, wanted in zip(rollout.tensors(), expected.tensors(), strict=True):
            torch.testing.assert_close(actual.cpu(), wanted, atol=1e-4, rtol=1e-4)
    totals = backend.meters.take_episodes()
    assert totals["episodes"] > 0
    assert totals == pytest.approx(envs.take_totals())


class Poisoned(PPO):
    """It gets a NaN in the fourth update, when all its steps are graphs."""

    def update(self, index, progress):
        if index == 3:
            self.before = self.optimiser.flat.parameters.clone()
            self.coefficients["value_weight"].fill_(torch.nan)
        super().update(index, progress)
        assert index < 3 or torch.equal(self.optimiser.flat.parameters, self.before)


def test_a_nan_under_replay_trips_the_guard_and_reaches_no_weight(train, gpu):
    with pytest.raises(DivergenceError, match=r"the gradient of \S+ is not finite"):
        train(*PPO_RUN, f"device={gpu.device}", f"algo._target_={__name__}.Poisoned")


class Reading(PPO):
    @staticmethod
    def loss(choice, values, **rest):
        return ppo_loss(choice, values * (values.abs().max().item() < 1e9), **rest)


class Scheduled(PPO):
    """It has a schedule in Python, which a graph would freeze."""

    def loss(self, choice, values, **rest):
        return ppo_loss(choice, values * self.factor, **rest)

    def update(self, index, progress):
        self.factor = 1 + (index >= 7)
        super().update(index, progress)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("Reading", "its aten::_local_scalar_dense needs the host"),
        ("Scheduled", "its Python does not do the same each time"),
    ],
)
def test_a_step_that_cannot_be_captured_runs_eagerly_and_says_why(train, gpu, name, reason):
    # Two minibatches an update, so that the 16th call is the first audit and the 15th is stale.
    words = (
        *PPO_RUN,
        "algo.minibatch_size=32",
        "total_steps=576",
        f"algo._target_={__name__}.{name}",
    )
    summary = train(*words, f"device={gpu.device}", f"inference_device={gpu.device}").summary
    assert summary["notices"] == [f"the gradient step is not replayed as a graph, because {reason}"]
    assert {s for s, used in summary["backend_by_step"].items() if used == "torch"} == {"gradient"}


_FAULTY = """
#include "core/prelude.hpp"
using namespace runner;
struct Faulty {
  struct Params {
    int fault = 0;
    template <class Field> void fields(Field field) { field("fault", fault, 0, 3); }
  };
  int time;
  static RUNNER_FN Spec spec(const Params&) {
    return {.observation_shape = {1}, .choices = {2}, .masked = true, .max_steps = 1000};
  }
  RUNNER_FN float broken(const Params& p, int fault) const {
    return 1.0f / float(p.fault != fault || time < 60);
  }
  RUNNER_FN void reset(const Params&, Random&) { time = 0; }
  RUNNER_FN Outcome step(const Params& p, int, Random&) {
    ++time;
    return {broken(p, 1), false};
  }
  RUNNER_FN void observe(const Params& p, float* out) const { *out = broken(p, 2); }
  RUNNER_FN void mask(const Params& p, bool* legal) const { *legal = broken(p, 3) == 1; }
};
using Env = Faulty;
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    mostly_long(
        [
            (1, "a reward is not finite"),
            (2, "an observation is not finite"),
            (3, "the action mask has no"),
        ]
    ),
)
def test_a_users_env_runs_there_too_and_its_faults_are_named(
    train, gpu, tmp_path_factory, fault, message
):
    (header := tmp_path_factory.getbasetemp() / "faulty.hpp").write_text(_FAULTY)
    words = (
        "env=cpp",
        f"env.source={header}",
        f"env.fault={fault}",
        "env.num_envs=2",
        "recipe=none",
    )
    sizes = ("algo.horizon=16", "algo.minibatch_size=32", "algo.epochs=1", "total_steps=160")
    rest = ("policy.scaling.kind=none", "policy.num_layers=0", f"inference_device={gpu.device}")
    with pytest.raises(EnvError, match=f"by step 128, in the env faulty, {message}"):
        train(*words, *sizes, *rest, f"device={gpu.device}")
