"""The GPU path on the simulated device. test_simulated.py runs this in a process of its own."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from runner.backends.gpu.graphs import GraphedStep
from runner.backends.meters import Meters
from runner.cli.main import main
from runner.devices.gpu.interface import KINDS
from runner.envs.goals import Goals
from runner.errors import TrainingError
from runner.extension import native
from tests.algos.off_policy import make_algo
from tests.building import make_backend
from tests.devices import any_device, simulated
from tests.devices.gpu_checks import *  # noqa: F403
from tests.devices.gpu_checks import PPO_RUN, assert_as_on_the_cpu
from tests.devices.host_gpu import HostGpu
from tests.marks import mostly_long

simulated.install()
SIM = torch.device("sim:0")


@pytest.fixture
def become(monkeypatch):
    # With the profiler's ranges on, as they are on CUDA.
    monkeypatch.setattr(torch.cuda.nvtx, "range", lambda _: nullcontext())
    monkeypatch.setattr("runner.backends.backend.Meters", lambda nvtx: Meters(nvtx=True))

    def install(gpu):
        monkeypatch.setitem(KINDS, "sim", lambda _: gpu)
        return gpu

    return install


@pytest.fixture
def gpu(become):
    return become(HostGpu(SIM))


def test_a_simulated_graph_is_strict(gpu):
    x, factor = torch.ones(2, device=SIM), 2
    replay = gpu.capture(lambda: x.copy_(x * factor))
    assert x.tolist() == [1, 1]
    factor = 3
    replay(), replay()
    assert x.tolist() == [4, 4]
    for needs_host in (x.cpu, x.sum().item, lambda: x.copy_(torch.ones(2))):
        with pytest.raises(RuntimeError, match="not permitted"):
            gpu.capture(needs_host)


def test_an_update_of_ppo_is_replays_alone_with_no_host(train, gpu):
    def counted(updates):
        simulated.counts.clear()
        gpu.replays = 0
        words = (f"total_steps={64 * updates}", "log.interval=1e9", "algo.minibatch_size=32")
        train(*PPO_RUN, *words, "device=sim:0", "policy=mingru")
        return dict(simulated.counts), gpu.replays

    (copies, replays), (more_copies, more_replays) = counted(3), counted(4)
    assert more_copies == copies
    # collect, gae, standardise and moments; and for two minibatches, gradient and optimise
    assert more_replays - replays == 4 + 2 * 2


@pytest.mark.parametrize("name", ["rainbow", "sac"])
def test_an_off_policy_round_needs_no_host_and_each_update_is_one_replay(gpu, name):
    env = {"continuous": 1} if name == "sac" else {"banned": 1, "actions": 3}
    backend = make_backend("auto", devices=(SIM, SIM))
    algo, _ = make_algo(name, backend, env, horizon=2, updates_per_step=0.02, priority_alpha=0.6)
    for index in range(3):
        algo.update(index, 0)
    algo.learn(2)
    before = {key: tensor.data_ptr() for key, tensor in algo.state().items()}
    simulated.counts.clear()
    algo.update(3, 0.5)
    gpu.replays = 0
    algo.learn(3)
    assert (dict(simulated.counts), gpu.replays) == ({}, 3)
    assert before == {key: tensor.data_ptr() for key, tensor in algo.state().items()}


@pytest.mark.parametrize(
    ("unit", "edit", "reason"),
    mostly_long(
        [
            ("functions", ("advantage + values[at]", "advantage"), "gae in Python differs"),
            (
                "functions",
                ("step + u64(time)", "step + 0 * u64(time)"),
                "drawing on the CPU differs",
            ),
            ("envs", ("first_index + u32(row)", "first_index"), "the env probe on the CPU differs"),
        ]
    ),
)
def test_a_wrong_kernel_is_caught_and_the_run_finishes_in_torch(train, become, unit, edit, reason):
    gpu = become(HostGpu(SIM, {unit: edit}))
    result = train(*PPO_RUN, "device=sim:0")
    (notice,) = result.summary["notices"]
    assert notice.startswith(f"steps on sim:0 run in torch, with envs on the CPU, because {reason}")
    assert (result.summary["backend_by_step"]["collect"], gpu.replays) == ("torch", 0)
    assert_as_on_the_cpu(train, result, *PPO_RUN)


def test_a_wrong_replay_kernel_is_caught_too(train, become):
    become(HostGpu(SIM, {"replay": ("lasts[sample] * features", "0 * lasts[sample]")}))
    result = any_device.check_same_off_policy_weights(
        train, any_device.OFF_POLICY[2], "device=sim:0"
    )
    assert any("because replay in Python differs" in text for text in result.summary["notices"])
    assert result.summary["backend"] == "torch"


class Forgetful(HostGpu):
    def capture(self, run):
        super().capture(run)
        return lambda: None


class Failing(HostGpu):
    def capture(self, run):
        raise RuntimeError("the driver gave up")


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Forgetful, "a captured graph differs"),
        (Failing, "a graph failed (RuntimeError: the driver"),
    ],
)
def test_a_wrong_graph_is_caught_and_the_envs_continue_on_the_cpu(train, become, kind, reason):
    become(kind(SIM))
    result = train(*PPO_RUN, "device=sim:0")
    (notice,) = result.summary["notices"]
    assert reason in notice
    assert result.summary["backend"] == "torch"
    assert_as_on_the_cpu(train, result, *PPO_RUN)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("overlap=true",), "because overlap=true makes two threads use the GPU"),
        (("compile=true",), "replays graphs; compile=true needs backend=torch"),
        (
            ("env=gym", "env.id=CartPole-v1", "env.workers=0"),
            "stays on the CPU, because Python steps",
        ),
    ],
)
def test_what_cannot_stay_on_the_gpu_is_announced(train, gpu, words, message):
    sizes = [word for word in PPO_RUN if not word.startswith(("env.length", "env.truncate"))]
    summary = train(*sizes, *words, "device=sim:0", "total_steps=128").summary
    assert summary["status"] == "finished"
    assert any(message in notice for notice in summary["notices"])


def test_an_env_that_does_not_compile_for_the_gpu_stays_on_the_cpu(train, become):
    become(HostGpu(SIM, {"envs": ("using Table", "using 0")}))
    summary = train(*PPO_RUN, "device=sim:0", "total_steps=128").summary
    (notice,) = summary["notices"]
    assert notice.startswith("the env probe stays on the CPU, because")
    assert {s for s, used in summary["backend_by_step"].items() if used == "torch"} == {"collect"}


def test_a_reward_in_python_keeps_only_replay_from_its_kernels(gpu):
    notices, goals = [], Goals(1, 0, 1, judge=max)
    backend = make_backend("auto", notice=notices.append, devices=(SIM, SIM))
    assert backend.replay(capacity=8, observation_shape=2, goals=goals).device == SIM
    assert notices == ["the replay step runs in torch, because the env's compute_reward is Python"]
    assert backend.chosen == {"replay": "torch"}


@pytest.mark.parametrize("copies", [0, 1], ids=["before the step", "after it"])
def test_a_step_stays_eager_if_there_is_no_memory_to_check_its_graph(gpu, monkeypatch, copies):
    count, refusals, clone = torch.zeros(2, device=SIM), [], torch.Tensor.clone
    room = [None] * copies

    def scarce(tensor):
        if not room:
            raise torch.OutOfMemoryError
        room.pop()
        return clone(tensor)

    dispatcher = SimpleNamespace(trusted=True, gpu=gpu)
    step = GraphedStep(lambda: count.add_(1), Meters(), dispatcher, refusals.append)
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "clone", scarce)
        step(), step(), step()
    assert refusals == ["there is not enough memory to check the graph"]
    assert (count.tolist(), gpu.replays) == ([3, 3], 0)


def test_the_summary_has_the_precision_of_the_graphs(train, gpu, monkeypatch):
    monkeypatch.setattr(
        "runner.training.hardware_options.usable_precision", lambda _, wanted, __: wanted
    )
    summary = train(*PPO_RUN, "device=sim:0", "total_steps=64", "precision=tf32").summary
    assert (summary["backend"], summary["precision"]) == ("fused", "tf32")


@pytest.mark.long
def test_doctor_checks_each_kernel_and_fails_on_a_wrong_one(become, capsys, monkeypatch):
    monkeypatch.setattr("runner.bench.doctor_check._setups", lambda _: [])
    monkeypatch.setattr(native, "env_names", lambda: ["probe", "bit_flip"])
    become(HostGpu(SIM))
    assert main(["doctor", "--check"]) == 0
    out = capsys.readouterr().out
    assert all(
        f"ok      device=sim:0 {what}" in out for what in ("env=probe", "algo=rainbow", "algo=sac")
    )
    become(HostGpu(SIM, {"envs": ("first_index + u32(row)", "first_index")}))
    monkeypatch.setattr("runner.bench.doctor_check._GPU_RUNS", ())
    assert main(["doctor", "--check"]) == 1
    assert "FAILED  device=sim:0 env=probe" in capsys.readouterr().out


@pytest.mark.long
def test_bench_has_rows_for_a_gpu(gpu, tmp_path, capsys, monkeypatch):
    small = " ".join(("env=probe", *PPO_RUN, "total_steps=192"))
    rainbow = (
        "env=probe algo=rainbow recipe=none env.num_envs=8 total_steps=128 algo.minibatch_size=8"
    )
    rainbow += (
        " algo.learning_starts=0 algo.updates_per_step=0.04 policy.num_layers=0 algo.capacity=64"
    )
    rainbow += " policy.scaling.kind=none log.interval=32"
    monkeypatch.setattr(
        "runner.bench.gpu.RUNS", {"reference": small, "solve": small, "rainbow": rainbow}
    )
    assert main(["bench", "gpu", "--seeds", "1", "--json", str(tmp_path / "b.json")]) == 0
    out = capsys.readouterr().out
    assert all(word in out for word in ("fused", "torch", "ms per update", "vs torch"))


def test_an_evaluations_metrics_are_those_of_the_cpu(train, gpu):
    words = ("env=g2048", "env.max_steps=3", "env.num_envs=8", "total_steps=1", "eval.episodes=20")
    words += ("algo.learning_rate=0", "policy.scaling.kind=none")
    on_cpu, on_gpu = (train(*words, f"device={name}").summary for name in ("cpu", "sim:0"))
    assert on_gpu["eval"]["metrics"] == on_cpu["eval"]["metrics"] != {}
    assert not any("stays on the CPU" in note for note in on_gpu["notices"])


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("curriculum.prize.values=[1,2]", "it follows a curriculum"),
        ("env=python env.id=tests.envs.class_envs:Lock env.compile=false", "it is a Python class"),
    ],
)
def test_an_env_without_a_gpu_form_stays_on_the_cpu_with_a_note(train, gpu, words, reason):
    small = ("env.num_envs=8", "total_steps=1", "eval.episodes=0", "device=sim:0")
    notes = train(*words.split(), *small).summary["notices"]
    assert any(f"stays on the CPU, because {reason}" in note for note in notes)


@pytest.mark.parametrize("when", ["in a check", "in training"])
def test_a_device_that_has_died_is_a_clear_error(train, gpu, monkeypatch, when):
    def die(*_, **__):
        monkeypatch.setattr("runner.devices.compute.Compute.wait", die)
        raise RuntimeError("an illegal memory access was encountered")

    if when == "in a check":
        monkeypatch.setattr("runner.backends.gpu.verify.envs", die)
    with pytest.raises(TrainingError, match=r"illegal memory access.*backend=torch"):
        train(*PPO_RUN, "total_steps=128", "device=sim:0", callback=die)
