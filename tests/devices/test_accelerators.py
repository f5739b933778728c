"""These need CUDA or MPS, and skip without."""

import pytest
import torch

from runner.cli.main import main
from runner.devices.machine import this_machine
from runner.devices.transfer import CPU, transfer, zeros
from tests.devices import any_device
from tests.devices.test_ranks import summary_of, torchrun

WORKING = this_machine().working()


def needs(name):
    return pytest.mark.skipif(name not in WORKING, reason=f"needs a working {name}")


on_each_gpu = pytest.mark.parametrize(
    "gpu", [pytest.param(n, marks=needs(n)) for n in ("cuda:0", "mps")]
)
in_each_pair = pytest.mark.parametrize("pair", ["{0} {0}", "{0} cpu", "cpu {0}"])


@on_each_gpu
@in_each_pair
def test_training_learns_and_its_checkpoint_moves(train, gpu, pair):
    any_device.check_learning_and_moving(train, *pair.format(gpu).split(), gpu)


@on_each_gpu
@in_each_pair
@pytest.mark.parametrize("overlap", ["false", "true"])
def test_the_weights_are_those_of_the_cpu(train, gpu, pair, overlap):
    learner, actor = pair.format(gpu).split()
    any_device.check_same_weights(
        train, f"device={learner}", f"inference_device={actor}", both=[f"overlap={overlap}"]
    )


@on_each_gpu
@pytest.mark.parametrize("options", any_device.OFF_POLICY)
def test_off_policy_weights_are_those_of_the_cpu(train, gpu, options):
    any_device.check_same_off_policy_weights(train, options, f"device={gpu}")


@on_each_gpu
def test_a_transfer_is_complete_before_its_source_is_reused_or_its_result_read(gpu):
    device, size = torch.device(gpu), [1 << 22]
    there = zeros(size, torch.float32, device)
    source, back = (zeros(size, torch.float32, CPU, device) for _ in range(2))
    assert source.is_pinned() == (device.type == "cuda")
    for value in range(1, 20):
        transfer([there], [source.fill_(value)])
        source.zero_()
        transfer([back], [there.mul_(2)])
        assert (back == 2 * value).all()


@on_each_gpu
@pytest.mark.parametrize(
    "option", ["precision=tf32", "precision=bf16", "compile=true", "device=fastest"]
)
def test_each_option_learns_or_falls_back(train, gpu, option):
    before = torch.backends.cuda.matmul.fp32_precision
    assert train(f"device={gpu}", f"inference_device={gpu}", option).eval_return > 0.9
    assert torch.backends.cuda.matmul.fp32_precision == before


@on_each_gpu
def test_doctors_checks_pass(gpu):
    assert main(["doctor", "--check"]) == 0


@needs("cuda:1")
def test_with_two_gpus_the_second_acts(train):
    any_device.check_learning_and_moving(train, "cuda:0", "cuda:1", "cuda:1")


@pytest.mark.parametrize(
    "gpu", [pytest.param(n, marks=needs(n)) for n in ("cuda:0", "cuda:1", "mps")]
)
def test_two_ranks_on_gpus_end_with_equal_weights(tmp_path, gpu):
    torchrun(tmp_path, "env=probe", "device=cuda" if gpu == "cuda:1" else f"device={gpu}")
    summary = summary_of(tmp_path)
    nccl = gpu == "cuda:1" and this_machine().has_nccl
    assert summary["collective"] == ("nccl" if nccl else "gloo")
    assert len(set(summary["weights_sha256_by_rank"])) == 1
