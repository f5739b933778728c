"""Tests on the simulated device. test_simulated.py runs this file in a process of its own."""

import re

import numpy as np
import pytest
import torch

import runner
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.cli.main import main
from runner.config.grid import expand
from runner.config.request import first_request
from runner.config.trees import with_values
from runner.devices import machine, placement
from runner.devices.probe import probe, probe_copies
from runner.devices.transfer import Replica
from runner.errors import InputError
from runner.launch.job_list import Entry
from runner.launch.multirun import base_of
from runner.launch.multirun_job import plan_job
from runner.notices import Notices, ignore_note
from runner.replay import Goals, PrioritizedReplay
from tests.algos.off_policy import make_algo
from tests.building import assert_close, make_backend, make_envs, random_policy
from tests.devices import any_device, simulated
from tests.marks import mostly_long
from tests.storage.folders import SMALL

simulated.install()
SIM = torch.device("sim:0")
PAIRS = [("sim:0", "cpu"), ("cpu", "sim:0"), ("sim:0", "sim:0")]
aten = torch.ops.aten
LARGE = (
    "device=auto",
    "total_steps=1",
    "eval.episodes=0",
    "policy.hidden_size=1024",
    "algo.optimiser.name=adam",
    "algo.epochs=1",
)


@pytest.fixture(autouse=True)
def clean(monkeypatch):
    monkeypatch.setattr(simulated, "faults", {})
    monkeypatch.setattr(torch, "set_default_device", lambda _: pytest.fail("it was called"))


@pytest.fixture
def as_the_gpu(monkeypatch):
    """So that `auto` tries it."""
    monkeypatch.setattr(placement, "GPU_KINDS", ("sim",))


def test_the_device_is_strict():
    there = torch.ones(3, device=SIM)
    for wrong in (
        lambda: there + torch.ones(3),
        there.numpy,
        there.double,
        lambda: there.to("cpu", non_blocking=True),
    ):
        with pytest.raises((RuntimeError, TypeError)):
            wrong()


@pytest.mark.parametrize(("learner", "actor"), PAIRS)
@pytest.mark.long
def test_training_learns_and_its_checkpoint_moves(train, learner, actor):
    any_device.check_learning_and_moving(train, learner, actor, "sim:0")


@pytest.mark.parametrize(
    ("learner", "actor", "backend"), [*((*pair, "auto") for pair in PAIRS), (*PAIRS[0], "torch")]
)
def test_the_weights_are_those_of_the_cpu(train, learner, actor, backend):
    any_device.check_same_weights(
        train, f"device={learner}", f"inference_device={actor}", f"backend={backend}"
    )


@pytest.mark.parametrize(
    ("actor", "options"),
    [
        (
            "sim:0",
            ("policy=mingru", "algo.vtrace=true", "env.banned=1", "algo.normalise_rewards=true"),
        ),
        (
            "cpu",
            (
                "policy=lstm",
                "env.continuous=1",
                "algo.priority_alpha=1",
                "policy.scaling.kind=auto",
            ),
        ),
    ],
)
def test_every_policy_and_action_gives_the_weights_of_the_cpu(train, actor, options):
    both = [*options, "policy.hidden_size=8", "total_steps=1000"]
    any_device.check_same_weights(train, "device=sim:0", f"inference_device={actor}", both=both)


@pytest.mark.parametrize(("learner", "actor"), mostly_long(PAIRS))
def test_a_run_resumes_on_another_device_and_back(train, learner, actor):
    gentle = ("algo.optimiser.epsilon=1e-4", "algo.learning_rate=3e-4", "algo.schedule=constant")
    words = (*SMALL, *gentle, "policy=lstm", "backend=torch")
    whole, moved = train(*words, "total_steps=384"), train(*words, "total_steps=128")
    runner.resume(moved, "total_steps=256", f"device={learner}", f"inference_device={actor}")
    runner.resume(moved, "total_steps=384", "device=cpu", "inference_device=cpu")
    expected = runner.load(whole).policy.state_dict()
    for name, actual in runner.load(moved).policy.state_dict().items():
        assert_close(actual, expected[name])


def test_overlap_gives_the_weights_that_it_does_on_the_cpu(train):
    any_device.check_same_weights(
        train, "device=sim:0", "inference_device=cpu", both=["overlap=true"]
    )


def test_an_actor_on_the_cpu_is_fused_and_advantages_go_through_the_host_kernel(train):
    summary = train("device=sim:0", "inference_device=cpu", "total_steps=1").summary
    fused = {step for step, used in summary["backend_by_step"].items() if used == "fused"}
    assert (fused, summary["backend"]) == ({"collect", "gae"}, "mixed")
    assert summary["notices"] == [
        "steps on sim:0 run in torch, because the kernels need a CPU or CUDA"
    ]


@pytest.mark.parametrize(("actor", "reads"), [("cpu", 1 + 7), ("sim:0", 4 + 1 + 7)])
def test_an_updates_reads_to_the_host_do_not_grow_with_its_minibatches(train, actor, reads):
    """The weights, or the actions at each of 4 steps and one check; and the 7 inputs of gae."""

    def reads_in(updates, minibatch):
        simulated.counts.clear()
        sizes = (
            f"total_steps={256 * updates}",
            f"algo.minibatch_size={minibatch}",
            "algo.horizon=4",
        )
        rest = ("log.interval=1e9", "eval.episodes=0", "policy.scaling.kind=running")
        train("device=sim:0", f"inference_device={actor}", *sizes, *rest)
        return simulated.counts["reads"]

    for minibatch in (256, 32):
        assert reads_in(2, minibatch) - reads_in(1, minibatch) == reads


def test_a_replica_has_no_gradients_and_is_refreshed_in_one_transfer():
    policy = random_policy(5, 3, 8, 2)
    replica = Replica(policy, SIM)
    assert not any(p.requires_grad or p.grad is not None for p in replica.module.parameters())
    simulated.counts.clear()
    replica.refresh()
    assert simulated.counts == {"writes": 1}


def bind_collect(policy, learner, actor, greedy=False):
    backend = make_backend("auto", notice=ignore_note, devices=(learner, actor))
    envs = make_envs("probe", 20, actions=4)
    rollout = Rollout.zeros(3, 20, envs.spaces, backend.device)
    return backend.collect(Collect(policy.to(learner), envs, rollout, greedy)), rollout


@torch.no_grad()
@pytest.mark.parametrize(("learner", "actor"), PAIRS[:2])
def test_the_actor_has_the_new_weights_and_scaling_before_each_rollout(learner, actor):
    policy = random_policy(5, 4, 8, 1)
    collect, rollout = bind_collect(policy, learner, actor)
    for changed in (policy.network.layers[0].weight, policy.scaling.offset, policy.scaling.scale):
        changed.add_(0.5)
        collect(0)
        expected = policy(rollout.observations[0])[1]
        torch.testing.assert_close(rollout.values[0].cpu(), expected.cpu())


def test_on_one_device_there_is_no_copy(monkeypatch):
    monkeypatch.setattr(Replica, "__init__", lambda *_: pytest.fail("a copy was made"))
    bind_collect(random_policy(5, 4, 8, 1), "sim:0", "sim:0")


@pytest.mark.parametrize("greedy", [False, True])
@pytest.mark.parametrize(("error", "action"), [(7, 3), (-7, 0)])
def test_an_index_out_of_range_reaches_no_env_and_no_gather(greedy, error, action):
    for operation in (aten.sum.dim_IntList, aten.argmax.default):
        simulated.faults[operation] = lambda indices: indices + error
    collect, rollout = bind_collect(random_policy(5, 4, 8, 1), "sim:0", "sim:0", greedy)
    collect(0)
    assert np.unique(rollout.actions.cpu()).tolist() == [action]


def broken(_):
    """Not for a backward pass: torch aborts where a Python device raises in one."""
    raise RuntimeError("the driver gave up")


@pytest.mark.parametrize(
    ("operation", "fault", "reason"),
    mostly_long(
        [
            (aten.mm.default, broken, "RuntimeError: the driver gave up"),
            (aten.relu.default, broken, "RuntimeError: the driver gave up"),
            (aten.addcdiv_.default, broken, "RuntimeError: the driver gave up"),
            (
                aten.tanh_backward.default,
                lambda result: 0 * result,
                "its results differ from the CPU's",
            ),
            (
                aten.mm.default,
                lambda result: torch.nan * result,
                "its results differ from the CPU's",
            ),
        ],
        2,
    ),
)
def test_auto_moves_on_from_a_device_that_fails_and_says_why(
    train, as_the_gpu, operation, fault, reason
):
    simulated.faults[operation] = fault
    summary = train(*LARGE).summary
    assert summary["device"] == "cpu"
    assert summary["notices"][0] == f"sim:0 is skipped, because it does not work: {reason}"
    with pytest.raises(InputError, match=r"These do: cpu\."):
        train("device=sim:0")


def test_the_probe_leaves_torchs_random_state_alone():
    state = torch.get_rng_state()
    assert probe(SIM) is None
    assert torch.equal(state, torch.get_rng_state())


@pytest.fixture
def own_recipe(tmp_path):
    """A config folder in which the probe has a recipe for the simulated device."""
    (folder := tmp_path / "conf/recipe/probe").mkdir(parents=True)
    text = "# @package _global_\ndefaults: [/recipe/probe/ppo, _self_]\nalgo: {horizon: 5}\n"
    (folder / "ppo_on_sim.yaml").write_text(text)
    return tmp_path / "conf"


def test_auto_keeps_breakout_on_the_cpu_and_never_starts_the_gpu(train, as_the_gpu):
    simulated.counts.clear()
    summary = train("env=breakout", "device=auto", "total_steps=1", "eval.episodes=0").summary
    assert (summary["device"], summary["recipe"]) == ("cpu", "breakout/ppo")
    (note,) = summary["notices"]
    assert re.fullmatch("device=auto takes cpu, because .* give device=gpu", note)
    assert not simulated.counts


@pytest.mark.parametrize("works", [True, False])
def test_the_recipe_follows_the_device_that_is_really_chosen(train, as_the_gpu, own_recipe, works):
    if not works:
        simulated.faults[aten.relu.default] = broken
    summary = train(*LARGE, config_dir=own_recipe).summary
    expected = ("sim:0", "probe/ppo_on_sim") if works else ("cpu", "probe/ppo")
    assert (summary["device"], summary["recipe"]) == expected
    assert (summary["steps"] % 5 == 0) == works


def test_a_multiruns_job_chooses_its_recipe_where_it_runs(as_the_gpu, own_recipe):
    request = first_request(["env=probe", *LARGE], own_recipe, ignore_note)
    base = base_of(expand(request, {}, Notices())[0].template)
    job = Entry(0, "", [], 0, {"algo.gamma": 0.5}, "0")
    plan, tree = plan_job(with_values(base.tree, job.values), job, base, {}, ignore_note)
    assert (base.recipe, plan.recipe) == ("probe/ppo", "probe/ppo_on_sim")
    assert (tree["algo"]["horizon"], tree["algo"]["gamma"]) == (5, 0.5)


def test_a_resumed_run_keeps_its_device_although_auto_would_now_choose_another(train, as_the_gpu):
    for device, words in (("sim:0", ()), ("cpu", LARGE)):
        result = train(*words, f"device={device}", "total_steps=1", "eval.episodes=0")
        longer = f"total_steps={result.summary['steps'] + 1}"
        assert runner.resume(result, "device=auto", longer).summary["device"] == device


def test_a_replay_buffer_that_is_wrong_on_the_device_is_refused(train):
    words = "algo=dqn", "algo.priority_alpha=0.6", "device=sim:0", "total_steps=1"
    simulated.faults[aten.cumsum.default] = lambda sums: 0 * sums
    with pytest.raises(runner.RunnerError, match="other samples on sim:0 than on the CPU"):
        train(*words)


@pytest.mark.parametrize("fault", [None, "zeros", "error"])
def test_a_copy_between_two_devices_is_checked(fault):
    faults = {"zeros": lambda copied: copied.zero_(), "error": broken}
    simulated.faults.update({aten.copy_.default: faults[fault]} if fault else {})
    assert (probe_copies(SIM, SIM) is None) == (fault is None)


@pytest.mark.parametrize("winner", mostly_long(["sim:0", "sim:0 with inference on cpu", "cpu"]))
def test_fastest_takes_the_best_time_and_its_trials_leave_no_trace(train, monkeypatch, winner):
    from runner.training import fastest_device as fastest

    def rigged(plan, hardware, timed=fastest.seconds_per_update):
        assert timed(plan, hardware) > 0
        return 1 if str(hardware) == winner else 2

    monkeypatch.setattr(fastest, "seconds_per_update", rigged)
    small = ("total_steps=1", "algo.horizon=8", "eval.episodes=0")
    summary = train("device=fastest", *small).summary
    assert f"device=fastest takes {winner} (" in summary["notices"][0]
    named = train(*(f"{key}={summary[key]}" for key in ("device", "inference_device")), *small)
    assert named.summary["weights_sha256"] == summary["weights_sha256"]


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_a_precision_that_the_device_lacks_falls_back_with_a_message(train, precision):
    summary = train("device=sim:0", f"precision={precision}", "total_steps=1").summary
    assert summary["precision"] == "float32"
    assert summary["notices"][0].startswith(f"sim:0 computes in float32, and not in {precision}: ")


def test_the_fused_backend_is_refused_on_another_device(train):
    with pytest.raises(InputError, match="backend=fused does not run on sim:0"):
        train("backend=fused", "inference_device=sim:0")


@pytest.mark.long
def test_doctor_finds_a_fault_that_the_probe_misses(capsys, monkeypatch):
    monkeypatch.setattr("runner.bench.doctor_check._setups", lambda _: [(["device=sim:0"], True)])
    monkeypatch.setattr(
        "runner.bench.doctor_check._LONG", ["total_steps=8000", "algo.learning_rate=0.02"]
    )
    monkeypatch.setattr("runner.bench.doctor_check._LEAST_RETURN", 0)
    assert main(["doctor", "--check"]) == 0
    assert "sim:0            works" in capsys.readouterr().out
    simulated.faults[aten.index_select.default] = lambda rows: (
        rows.roll(1, 0) if rows.dim() == 2 else rows
    )
    assert main(["doctor", "--check"]) == 1
    assert "FAILED  device=sim:0" in capsys.readouterr().out


@pytest.mark.long
def test_doctor_checks_every_pair():
    from runner.bench.doctor_check import _setups

    setups = [setup for setup, _ in _setups(machine.this_machine())]
    assert all(
        [f"device={learner}", f"inference_device={actor}"] in setups for learner, actor in PAIRS
    )


@pytest.mark.parametrize("options", any_device.OFF_POLICY, ids=lambda options: options[0])
@pytest.mark.long
def test_off_policy_weights_are_those_of_the_cpu(train, options):
    any_device.check_same_off_policy_weights(train, options, "device=sim:0")


@pytest.mark.parametrize("name", ["rainbow", "sac"])
def test_insert_sample_update_and_priorities_need_no_host_and_keep_their_memory(name):
    backend = make_backend("auto", notice=ignore_note, devices=(SIM, "cpu"))
    env = {"continuous": 1} if name == "sac" else {"banned": 1, "actions": 3}
    algo, _ = make_algo(name, backend, env, horizon=8, updates_per_step=0.01, priority_alpha=0.6)
    algo.update(0, 0)
    before = {key: (id(tensor), tensor.cpu().clone()) for key, tensor in algo.state().items()}
    simulated.counts.clear()
    algo.experience._insert()
    algo.experience.buffer.anneal(0.5)
    algo.learn(2)
    assert not simulated.counts
    after = algo.state()
    assert not torch.equal(after["replay.tree"].cpu(), before["replay.tree"][1])
    assert all(id(after[key]) == before[key][0] for key in after if after[key].device == SIM)


def test_a_buffer_by_itself_relabels_as_on_the_cpu_with_no_host():
    rows, batches = torch.randint(2, (2, 60, 4), generator=torch.Generator().manual_seed(0)), []
    for device in ("cpu", SIM):
        buffer = PrioritizedReplay(
            48, 4, num_envs=3, n_step=2, goals=Goals(2, 0, 2), storage="bfloat16", device=device
        )
        before, after = rows.to(device)
        errors = torch.linspace(-2, 3, 16).to(device)
        simulated.counts.clear()
        buffer.insert(
            before.float(), before[:, 0], errors[:1].expand(60), after.bfloat16(), before[:, 1] > 0
        )
        buffer.update_priorities(buffer.sample_indices(16), errors)
        batch = buffer.sample(16)
        assert not simulated.counts
        batches.append({name: tensor.cpu() for name, tensor in vars(batch).items()})
    torch.testing.assert_close(*batches)
